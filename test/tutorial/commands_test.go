package tutorial

import (
	"io"
	"net/http"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

// patience is the limit of every wait. It allows for several of JetStream's elections on a loaded machine.
const patience = 3 * time.Minute

// compileLimit allows for an empty build cache.
const compileLimit = 20 * time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachCommandPrintsWhatThePageSays(t *testing.T) {
	for _, s := range slices.Backward(readSteps(t)) { // the cluster takes longest
		t.Run(path.Base(s.pkg), func(t *testing.T) {
			t.Parallel()
			if !slices.ContainsFunc(s.commands, func(c command) bool { return c.prints != "" }) {
				t.Fatal("the step promises no output")
			}
			sh := &shell{t: t, pkg: s.pkg, dir: t.TempDir(), routes: map[string]string{}}
			for _, c := range s.commands {
				t.Log("$", c.line)
				sh.run(c)
			}
			sh.interruptAll()
		})
	}
}

// shell stands in for the reader's terminals, so that the test needs only Go. It puts free ports, a temporary
// directory and real process numbers in place of the page's.
type shell struct {
	t        *testing.T
	pkg, dir string
	program  string            // built at the first "go run"
	servers  []*server         // those that should be running
	routes   map[string]string // the page's cluster addresses, and those in use; empty unless this is a cluster
	slept    bool              // the last command was a sleep
}

func (sh *shell) run(c command) {
	words := strings.Fields(c.line)
	switch {
	case c.line == "go mod tidy": // this module has the requirements already
	case c.line == "go test":
		sh.goTest(c)
	case c.line == "go run .":
		out, err := child.Command{Program: sh.build()}.Run(sh.t, patience)
		sh.expect(c, out, err)
	case strings.HasPrefix(c.line, "go run . "):
		sh.start(c, words[3:])
	case strings.HasPrefix(c.line, "kill -9 "):
		sh.kill(words[2])
	case words[0] == "sleep":
		time.Sleep(testutil.Must(time.ParseDuration(words[1] + "s")))
	case words[0] == "curl":
		sh.curl(c, words[1], words[2:])
	default:
		sh.t.Fatalf("the test does not know the command %q", c.line)
	}
	sh.slept = words[0] == "sleep"
}

func (sh *shell) expect(c command, got string, err error) {
	sh.t.Helper()
	if err != nil || strings.TrimSpace(got) != c.prints {
		sh.t.Fatalf("%s printed (with the error %v):\n%s\nThe page says:\n%s", c.line, err, got, c.prints)
	}
}

func (sh *shell) build() string {
	if sh.program == "" {
		var err error
		sh.program, err = build.Current(sh.dir, sh.pkg)
		build.Require(sh.t, err)
	}
	return sh.program
}

// summary is the last line of go test, whose module and time are not the reader's.
var summary = regexp.MustCompile(`(?m)^ok\s.*$`)

func (sh *shell) goTest(c command) {
	out, err := child.Command{Program: "go", Args: []string{"test"}, Dir: filepath.Join(root, sh.pkg)}.Run(sh.t, compileLimit)
	c.prints = summary.ReplaceAllString(c.prints, "ok")
	sh.expect(c, summary.ReplaceAllString(out, "ok"), err)
}

// curl repeats a request only where the page says to: after an error in a cluster, and until a reminder has run.
func (sh *shell) curl(c command, url string, flags []string) {
	address, resource, _ := strings.Cut(url, "/")
	url = "http://" + sh.serverAt(address).address + "/" + resource
	method, header, body := http.MethodGet, http.Header{}, ""
	for pair := range slices.Chunk(flags, 2) {
		switch pair[0] {
		case "--json":
			method, body = http.MethodPost, strings.Trim(pair[1], "'")
			header.Set("Content-Type", "application/json")
		case "-H":
			name, value, _ := strings.Cut(pair[1], ":")
			header.Set(name, value)
		default:
			sh.t.Fatalf("the test does not know curl's flag %s", pair[0])
		}
	}
	for end := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		status, got, err := fetch(method, url, header, body)
		failed := len(sh.routes) > 0 && status >= http.StatusInternalServerError
		early := sh.slept && status == http.StatusOK && got != c.prints
		if !failed && !early || time.Now().After(end) {
			sh.expect(c, got, err)
			return
		}
		sh.t.Log("repeating it after:", got)
	}
}

func fetch(method, url string, header http.Header, body string) (status int, text string, err error) {
	req := testutil.Must(http.NewRequest(method, url, strings.NewReader(body)))
	req.Header, req.Close = header, true
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	return resp.StatusCode, strings.TrimSpace(string(got)), err
}
