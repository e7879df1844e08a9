//go:build unix

package operations

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

// patience is the limit of a whole script. It allows for many of JetStream's elections on a loaded machine.
const patience = 10 * time.Minute

// prologue ends the script at the first command that fails, and its nodes with it.
const prologue = `set -e
trap 'left=$(jobs -pr); [ -z "$left" ] || kill -9 $left' EXIT
`

// separator follows the output of each command.
const separator = "<end of the command>"

func TestEachCommandPrintsWhatThePageSays(t *testing.T) {
	require(t, "bash", "curl", "openssl", "tar")
	program, err := build.Current(t.TempDir(), "examples/service")
	build.Require(t, err)
	ports := freePorts(t)
	commands, _ := readPage()
	story := func(isIn func(heading string) bool) []command {
		return slices.DeleteFunc(slices.Clone(commands), func(c command) bool { return c.heading != setUp && !isIn(c.heading) })
	}
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		follow(t, program, ports, story(func(h string) bool { return h != onPostgres && h != onDisk }))
	})
	t.Run("disk", func(t *testing.T) {
		t.Parallel()
		follow(t, program, ports, story(func(h string) bool { return h == onDisk }))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		server := testpostgres.New(t)
		require(t, "pg_dump", "pg_restore")
		follow(t, program, ports, story(func(h string) bool { return h == onPostgres }),
			"DATABASE="+server.Database(t), "NEW_DATABASE="+server.Database(t))
	})
}

// require skips the test on a machine that lacks a program, unless that is CI.
func require(t *testing.T, programs ...string) {
	for _, program := range programs {
		_, err := exec.LookPath(program)
		if err != nil && (os.Getenv("CI") != "true" || testing.Short()) {
			t.Skip(err)
		}
		testutil.OK(t, err)
	}
}

// follow runs the commands in one shell and an empty directory.
func follow(t *testing.T, program string, ports map[string]string, commands []command, env ...string) {
	if !slices.ContainsFunc(commands, func(c command) bool { return c.prints != "" }) {
		t.Fatal("the page promises no output")
	}
	dir := t.TempDir()
	testutil.OK(t, os.Symlink(program, filepath.Join(dir, "v1")))
	script := prologue
	for _, c := range commands {
		line := port.ReplaceAllStringFunc(c.line, func(page string) string { return ports[page] })
		script += fmt.Sprintf("%s\n[ $? = 0 ]\necho '%s'\n", line, separator) // set -e alone overlooks the first of "a && b"
	}
	var out, stderr child.Log
	shell := child.Command{
		Program: "bash", Args: []string{"-c", script}, Dir: dir, Stdout: &out, Stderr: &stderr, Farewell: syscall.SIGTERM,
		Env: append(env, "no_proxy=localhost"),
	}.StartFor(t)
	err := shell.Stop(patience)

	printed := strings.Split(out.String(), separator)
	for i, c := range commands {
		if i == len(printed)-1 {
			t.Errorf("%s failed (%v), and printed:\n%s", c.line, err, printed[i])
			break
		}
		if !c.matches(printed[i]) {
			t.Errorf("%s printed:%s\nThe page says:\n%s", c.line, printed[i], c.prints)
		}
	}
	if t.Failed() {
		t.Logf("the shell's errors:\n%s", stderr.String())
		for _, log := range testutil.Must(filepath.Glob(filepath.Join(dir, "*.log"))) {
			t.Logf("%s:\n%s", filepath.Base(log), testutil.Must(os.ReadFile(log)))
		}
	}
}

// port is one of the page's, without the node's number that ends it.
var port = regexp.MustCompile(`:(808|809|622)`)

// freePorts returns what to put in place of each. They are below the range that the system deals out, so that no
// connection takes one while its node is down.
func freePorts(t *testing.T) map[string]string {
	for range 100 {
		first := 1200 + rand.IntN(700)
		if areFree(10*first, 30) {
			return map[string]string{
				":808": ":" + strconv.Itoa(first), ":809": ":" + strconv.Itoa(first+1), ":622": ":" + strconv.Itoa(first+2),
			}
		}
	}
	t.Fatal("there are no free ports")
	return nil
}

func areFree(first, count int) bool {
	for i := range count {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+i))
		if err != nil || l.Close() != nil {
			return false
		}
	}
	return true
}
