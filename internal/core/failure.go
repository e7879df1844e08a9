package core

import (
	"errors"
	"runtime"
	"runtime/debug"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// Supervisor is the instance that a context is one life of.
type Supervisor interface {
	// Failed applies the supervision policy. It may be called from any goroutine.
	Failed(life *Context, err error)
	// Resumes reports whether the instance carries on after a failure.
	Resumes() bool
	// Handover returns what passes from one life to the next.
	Handover() *Handover
}

// Guard calls fn and then done, with a *PanicError if fn panicked or called runtime.Goexit.
// After Goexit the goroutine still ends, so whatever must follow fn belongs in done.
func Guard(fn func(), done func(panicked error)) {
	returned := false
	defer func() {
		if returned {
			done(nil)
			return
		}
		done(newPanicError(recover()))
	}()
	fn()
	returned = true
}

func newPanicError(value any) error {
	f := executor.Current()
	if f == nil || value != nil {
		return &PanicError{Value: value, Stack: string(debug.Stack())}
	}
	// Goexit passes every guard on its way out. They share one error, so that it is reported once.
	if f.Exit == nil {
		f.Exit = &PanicError{Stack: string(debug.Stack())}
	}
	return f.Exit
}

// ExitQuietly ends the calling task by runtime.Goexit, which no recover can stop. That is neither reported nor supervised.
func ExitQuietly() {
	exit := new(PanicError)
	exit.harmless.Store(true)
	exit.reported.Store(true)
	executor.Current().Exit = exit
	runtime.Goexit()
}

// Fail reports err, calls settle if there is one, and applies the supervision policy.
// The caller is a task of c.
func (c *Context) Fail(err error, settle func()) {
	// Deferred, because the user's handler may itself call Goexit.
	if c.supervisor != nil {
		defer c.supervisor.Failed(c, err)
	}
	if settle != nil {
		defer settle()
	}
	c.Report(err)
}

// FailLater queues Fail for a failure that happened outside c's tasks.
func (c *Context) FailLater(err error) {
	c.Enqueue(func() { c.Fail(err, nil) })
}

// Report gives err to the context's handler, else the runtime's, else the log.
func (c *Context) Report(err error) {
	if exit, ok := errors.AsType[*PanicError](err); ok && exit.Value == nil && exit.reported.Swap(true) {
		return
	}
	c.rt.Panics.Add(c.NewIncident("", err))
	handler := c.PanicHandler()
	if handler == nil {
		handler = c.rt.OnPanic
	}
	if handler == nil {
		c.Logger().Error("a task failed", "error", err)
		return
	}
	GuardHook(func() { handler(err) }, func(panicked error) {
		if panicked != nil {
			c.Logger().Error("the panic handler failed", "error", panicked, "handling", err)
		}
	})
}

// ReportHarmless is Report for what Guard has caught, if that must not fail the instance. runtime.Goexit goes on to
// end the task, but is then kept from the supervision policy as a recovered panic is.
func (c *Context) ReportHarmless(panicked error) {
	caught, ok := errors.AsType[*PanicError](panicked)
	if ok {
		caught.harmless.Store(true)
	}
	c.Report(panicked)
}

func isHarmless(err error) bool {
	caught, ok := errors.AsType[*PanicError](err)
	return ok && caught.harmless.Load()
}

// PanicHandler returns the context's own handler, or nil.
func (c *Context) PanicHandler() func(error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.onPanic
}

// SetPanicHandler replaces the context's own handler.
func (c *Context) SetPanicHandler(handler func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onPanic = handler
}

// NewIncident returns an incident dated now, to c unless that is nil.
func (c *Context) NewIncident(where string, text any) stats.Incident {
	in := stats.NewIncident(where, text)
	if c != nil {
		in.DeploymentID, in.Verticle, in.Instance = c.group.ID, c.group.Name, c.Index()
	}
	return in
}
