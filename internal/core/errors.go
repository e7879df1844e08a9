package core

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrClosed is the error of a call on a context or runtime that has ended.
var ErrClosed error = closedError{}

// ErrUnbound is the error of a call whose context leads to no runtime.
var ErrUnbound = errors.New("vertigo: the context belongs to no runtime: " +
	"derive it from a *vertigo.Context, or pass it through Runtime.Bind")

// ErrNilContext is the error of a call that was given no context at all.
var ErrNilContext = errors.New("vertigo: the context is nil")

type closedError struct{}

func (closedError) Error() string { return "vertigo: the context is closed" }
func (closedError) Unwrap() error { return context.Canceled }

// PanicError is a panic, or a call of runtime.Goexit, in user code.
type PanicError struct {
	// Value is what was passed to panic. It is nil for runtime.Goexit.
	Value any
	// Stack is the stack of the goroutine at that moment.
	Stack string

	reported atomic.Bool
	harmless atomic.Bool // see Context.ReportHarmless
}

// Error gives the value and then the stack.
func (e *PanicError) Error() string {
	if e.Value == nil {
		return "runtime.Goexit was called\n\n" + e.Stack
	}
	return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// SkippedError is the failure of work that was cancelled before it began.
type SkippedError struct {
	What  string
	Cause error
}

func (e *SkippedError) Error() string { return e.What + ": " + e.Cause.Error() }
func (e *SkippedError) Unwrap() error { return e.Cause }
