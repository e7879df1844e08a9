package crash

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

var program string

func TestMain(m *testing.M) {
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

// process is one run of the program, and the writer of its output.
type process struct {
	*child.Process
	listening chan string // gives the address once

	mu        sync.Mutex
	output    bytes.Buffer
	announced bool
}

func run(t *testing.T, args ...string) *process { return runProgram(t, program, args...) }

func runProgram(t *testing.T, file string, args ...string) *process {
	p := &process{listening: make(chan string, 1)}
	p.Process = testutil.Must(child.Start(p, p, file, args...))
	t.Cleanup(p.Kill)
	return p
}

// serve takes a new port each time, since another test may have been given the last.
func serve(t *testing.T, dir string) *process { return run(t, "-data", dir, "-listen", "127.0.0.1:0") }

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.Write(b)
	if !p.announced {
		if match := announcement.FindSubmatch(p.output.Bytes()); match != nil {
			p.announced = true
			p.listening <- string(match[1])
		}
	}
	return len(b), nil
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// address waits until the process serves.
func (p *process) address(t *testing.T) string {
	t.Helper()
	select {
	case addr := <-p.listening:
		return addr
	case <-p.Exited():
	case <-time.After(testutil.Patience):
	}
	t.Fatalf("the program did not start:\n%s", p.said())
	return ""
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

// checkLog passes over errors about NATS servers: a node logs those when a peer goes, and while it is away.
func (p *process) checkLog(t *testing.T) {
	t.Helper()
	for line := range strings.Lines(p.said()) {
		if strings.Contains(line, " ERROR ") && !strings.Contains(line, " NATS server ") {
			t.Errorf("the program logged an error:\n%s", p.said())
			return
		}
	}
}
