// Package child runs the child processes of tests, and of the programs under test/.
//
// No child outlives its parent. On Linux the kernel sees to that. Elsewhere a child must exit when its input ends,
// as the input does when the parent dies.
package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/vertigo/vertigo/internal/testing/short"
)

// grace is the time that a child has after its Farewell.
const grace = 10 * time.Second

// ErrShort means that a test which starts a process has not called short.Skip.
var ErrShort = errors.New("a short run starts no process")

// Pipe is a Command's Stdout or Stderr that sends the stream to Process.Output.
var Pipe io.Writer = new(io.PipeWriter)

// Command says what to run. If the program has the race detector, the first race ends it.
type Command struct {
	Program        string
	Args           []string
	Env            []string // added to this process's own
	Dir            string
	Stdout, Stderr io.Writer

	// Farewell ends the child in place of a kill, if it has children of its own to end. Process.Kill ignores it.
	Farewell syscall.Signal
	// Attributes are those of package exec, such as another user. Start adds its own.
	Attributes *syscall.SysProcAttr
}

// Start runs a program with nothing else set.
func Start(stdout, stderr io.Writer, program string, args ...string) (*Process, error) {
	return Command{Program: program, Args: args, Stdout: stdout, Stderr: stderr}.Start()
}

// StartLogged is Start with Pipe for the output, and the errors appended to the file at logPath.
func StartLogged(logPath, program string, args ...string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own
	return Start(Pipe, log, program, args...)
}

// Start runs the command. A test calls StartFor instead.
func (c Command) Start() (*Process, error) {
	if short.On() {
		return nil, ErrShort
	}
	p := &Process{cmd: exec.Command(c.Program, c.Args...), farewell: c.Farewell, exited: make(chan struct{})}
	p.cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, c.Env)
	p.cmd.Dir = c.Dir
	p.cmd.SysProcAttr = c.attributes()
	p.cmd.Stdout, p.cmd.Stderr = c.Stdout, c.Stderr
	if c.Farewell != 0 {
		p.cmd.WaitDelay = grace // a child of its own may be left holding the output
	}
	if c.Stdout == Pipe || c.Stderr == Pipe {
		output, childsEnd, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer func() { _ = childsEnd.Close() }() // the child has its own
		p.output = output
		if c.Stdout == Pipe {
			p.cmd.Stdout = childsEnd
		}
		if c.Stderr == Pipe {
			p.cmd.Stderr = childsEnd
		}
	}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		p.closeOutput()
		return nil, err
	}
	return p, nil
}

// run keeps its thread for the child's life, because Linux ends the child with the thread that started it.
func (p *Process) run(started chan<- error) {
	defer close(p.exited)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	p.input, err = p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
	}
}
