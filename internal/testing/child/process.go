package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Process is a running child.
type Process struct {
	cmd      *exec.Cmd
	farewell syscall.Signal
	input    io.WriteCloser
	output   *os.File // nil unless the command has Pipe
	exited   chan struct{}
	err      error // written before exited is closed
}

// PID returns the system's number for the child.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Tell writes a command to the child's input, as one line of JSON.
func (p *Process) Tell(command any) error { return json.NewEncoder(p.input).Encode(command) }

// Output returns what the child writes to Pipe. It can be read to its end after the child has gone.
// The caller closes it, unless StartFor started the child.
func (p *Process) Output() io.ReadCloser { return p.output }

func (p *Process) closeOutput() {
	if p.output != nil {
		_ = p.output.Close() // it was only read
	}
}

// Exited is closed once the child has ended and its output has been written.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitCode waits for the child's end. It returns -1 if a signal caused that.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Stop ends the child's input and returns the error of its exit. It ends a child that outlasts limit.
func (p *Process) Stop(limit time.Duration) error {
	_ = p.input.Close() // it fails if the child has gone, which the exit tells better
	select {
	case <-p.exited:
		return p.err
	case <-time.After(limit):
		p.end()
		return fmt.Errorf("the process had not exited %v after its input ended", limit)
	}
}

// end is Kill, after any Farewell has had its time.
func (p *Process) end() {
	if p.farewell != 0 && p.Signal(p.farewell) == nil {
		select {
		case <-p.exited:
		case <-time.After(grace):
		}
	}
	p.Kill()
}

// Kill ends the child without warning, even a frozen one, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails if the child has gone already
	<-p.exited
}

// Freeze stops the child from running, and leaves its connections open. It needs CanFreeze.
func (p *Process) Freeze() error { return p.Signal(freezeSignal) }

// Resume lets a frozen child run again.
func (p *Process) Resume() error { return p.Signal(resumeSignal) }

// CanFreeze reports whether this system can freeze a process.
func CanFreeze() bool { return freezeSignal != nil }

// Signal sends a signal. The error is os.ErrProcessDone if the child has gone.
func (p *Process) Signal(s os.Signal) error {
	if s == nil {
		return errors.ErrUnsupported
	}
	return p.cmd.Process.Signal(s)
}
