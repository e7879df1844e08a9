package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/short"
)

// StartFor runs the command until the test ends, at the latest. It skips the test in a short run.
func (c Command) StartFor(t testing.TB) *Process {
	t.Helper()
	short.Skip(t, "it starts a process")
	p, err := c.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.end()
		p.closeOutput()
	})
	if test, ok := t.(*testing.T); ok {
		p.endBeforeTimeout(test)
	}
	return p
}

// endBeforeTimeout is needed because a test that times out runs no clean-up.
func (p *Process) endBeforeTimeout(t *testing.T) {
	if deadline, ok := t.Deadline(); ok {
		timer := time.AfterFunc(time.Until(deadline)-time.Second, p.end)
		t.Cleanup(func() { timer.Stop() })
	}
}

// Run is StartFor for a command that ends by itself within limit. It returns both streams of output as one.
func (c Command) Run(t testing.TB, limit time.Duration) (output string, err error) {
	t.Helper()
	var log Log
	c.Stdout, c.Stderr = &log, &log
	err = c.StartFor(t).Stop(limit)
	return log.String(), err
}

// Test returns the command that runs one test of this binary in another process.
func Test(name string, flags ...string) Command {
	return Command{Program: os.Args[0], Args: append([]string{"-test.run=^" + name + "$"}, flags...)}
}

// FailingTest runs a test count times in another process, and returns its output.
// It stops t unless that fails as a test does, with no panic or race.
func FailingTest(t testing.TB, name string, count int, env ...string) string {
	t.Helper()
	const timeout = 2 * time.Minute
	c := Test(name, fmt.Sprint("-test.count=", count), fmt.Sprint("-test.timeout=", timeout))
	c.Env = env
	output, err := c.Run(t, 2*timeout) // its own timeout comes first, and prints the stacks
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited || exit.ExitCode() != 1 || strings.Contains(output, "DATA RACE") {
		t.Fatalf("%s with %q should fail as a test does, but ended with %v:\n%s", name, env, err, output)
	}
	return output
}
