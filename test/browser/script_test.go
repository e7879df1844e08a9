package browser

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/short"
)

// scriptLimit only ends a script that hangs. It is far more than a loaded machine needs.
const scriptLimit = 5 * time.Minute

// findTools returns the paths of node and Chromium, or says what is missing.
func findTools() (node, chromium string, err error) {
	if node, err = exec.LookPath("node"); err != nil {
		return "", "", err
	}
	for _, name := range []string{"playwright-core", "@vertx/eventbus-bridge-client.js"} {
		if _, err := os.Stat(filepath.Join("node_modules", name)); err != nil {
			return "", "", fmt.Errorf("the npm package %s is not installed", name)
		}
	}
	if named := os.Getenv("VERTIGO_CHROMIUM"); named != "" {
		chromium, err = exec.LookPath(named)
		return node, chromium, err
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if chromium, err = exec.LookPath(name); err == nil {
			return node, chromium, nil
		}
	}
	return "", "", errors.New("there is no chromium on the PATH")
}

// needBrowser skips the test unless scripts can be run. A test with a costly set-up calls it first.
func needBrowser(t *testing.T) (node, chromium string) {
	t.Helper()
	short.Skip(t, "it starts a browser")
	node, chromium, err := findTools()
	if err != nil {
		stop := t.Skipf
		if os.Getenv("VERTIGO_REQUIRE_BROWSER") != "" {
			stop = t.Fatalf
		}
		stop(`%v: to run this test, install Chromium and Node.js 20, and run "npm install" in test/browser`, err)
	}
	return node, chromium
}

// runScript runs a script of this directory with node, and fails the test with its output if it fails.
func runScript(t *testing.T, name string, args ...string) {
	t.Helper()
	node, chromium := needBrowser(t)
	// Go's test cache then knows that the result depends on the scripts.
	for _, file := range []string{name, "browser.mjs"} {
		if _, err := os.Stat(file); err != nil {
			t.Fatal(err)
		}
	}
	output, err := child.Command{
		Program:  node,
		Args:     append([]string{name}, args...),
		Env:      []string{"VERTIGO_CHROMIUM=" + chromium},
		Farewell: syscall.SIGINT, // so that it closes its browser
	}.Run(t, scriptLimit)
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
	t.Logf("%s", output)
}
