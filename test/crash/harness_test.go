package crash

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

var program string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		return // every test needs the program
	}
	dir := testutil.Must(os.MkdirTemp("", "crash"))
	code, err := 1, error(nil)
	if program, err = build.Current(dir, "examples/auction"); err == nil {
		code = m.Run()
		err = goleak.Find()
	}
	_ = os.RemoveAll(dir) // the result matters more
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

var announcement = regexp.MustCompile(`is at http://(\S+)\n`)

// process is one run of the program.
type process struct {
	*child.Process
	log      child.Log
	released bool // it is built from the last release
}

func run(t *testing.T, args ...string) *process { return runProgram(t, program, args...) }

func runProgram(t *testing.T, file string, args ...string) *process {
	p := new(process)
	p.Process = child.Command{Program: file, Args: args, Stdout: &p.log, Stderr: &p.log}.StartFor(t)
	return p
}

// serve takes a new port each time, since another test may have been given the last.
func serve(t *testing.T, dir string) *process { return run(t, "-data", dir, "-listen", "127.0.0.1:0") }

func (p *process) said() string { return p.log.String() }

// address waits until the process serves.
func (p *process) address(t *testing.T) string {
	t.Helper()
	if err := p.log.Await(p.Process, testutil.Patience, announcement.MatchString); err != nil {
		t.Fatalf("the program did not start: %v:\n%s", err, p.said())
	}
	return announcement.FindStringSubmatch(p.said())[1]
}

// kill fails the test if the process had ended by itself, or had logged an error.
func (p *process) kill(t *testing.T) {
	t.Helper()
	select {
	case <-p.Exited():
		t.Fatalf("the program ended by itself:\n%s", p.said())
	default:
	}
	p.Kill()
	p.checkLog(t)
}

// stop takes the path of SIGTERM in a process with -child. It fails the test if that fails, or an error was logged.
func (p *process) stop(t *testing.T) {
	t.Helper()
	if err := p.Stop(testutil.Patience); err != nil {
		t.Fatalf("the program did not stop cleanly: %v:\n%s", err, p.said())
	}
	p.checkLog(t)
}

// checkLog passes over errors about NATS servers, since a kill may meet one at any step. It does not pass over
// the two that any restart of a peer used to cause, unless the last release logs them.
func (p *process) checkLog(t *testing.T) {
	t.Helper()
	for line := range strings.Lines(p.said()) {
		ordinary := strings.Contains(line, "cannot be reached") || strings.Contains(line, "Error flushing")
		excused := strings.Contains(line, " NATS server ") && (p.released || !ordinary)
		if strings.Contains(line, " ERROR ") && !excused {
			t.Errorf("the program logged an error: %s\nIt said:\n%s", line, p.said())
			return
		}
	}
}
