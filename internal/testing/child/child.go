// Package child runs the child processes of tests. A child takes commands on its input, one JSON value to a
// line, and must exit when that ends, so that it never outlives its parent.
package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	exited chan struct{}
	err    error // written before exited is closed
}

// Start runs a program. If it has the race detector, the first race ends it.
func Start(stdout, stderr io.Writer, program string, args ...string) (*Process, error) {
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, input: input, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Tell writes a command to the child's input.
func (p *Process) Tell(command any) error { return json.NewEncoder(p.input).Encode(command) }

// Exited is closed once the child has ended and its output has been written.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop ends the child's input and returns the error of its exit. It kills a child that outlasts limit.
func (p *Process) Stop(limit time.Duration) error {
	_ = p.input.Close() // it fails if the child has gone, which the exit tells better
	select {
	case <-p.exited:
		return p.err
	case <-time.After(limit):
		p.Kill()
		return fmt.Errorf("the process had not exited %v after its input ended", limit)
	}
}

// Kill ends the child without warning, even a frozen one, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails if the child has gone already
	<-p.exited
}

// Freeze stops the child from running, and leaves its connections open. It needs CanFreeze.
func (p *Process) Freeze() error { return p.signal(freezeSignal) }

// Resume lets a frozen child run again.
func (p *Process) Resume() error { return p.signal(resumeSignal) }

// CanFreeze reports whether this system can freeze a process.
func CanFreeze() bool { return freezeSignal != nil }

func (p *Process) signal(s os.Signal) error {
	if s == nil {
		return errors.ErrUnsupported
	}
	return p.cmd.Process.Signal(s)
}
