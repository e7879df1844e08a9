package eventbus

import (
	std "context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
)

// The causes that an *Error wraps. Test for them with errors.Is.
var (
	// ErrNoHandlers means that the address has no consumer.
	ErrNoHandlers = errors.New("no consumer")
	// ErrTimeout means that the timeout, or the deadline of the caller's context, passed.
	// It also matches the standard context.DeadlineExceeded.
	ErrTimeout error = timeoutError{}
	// ErrFull means that a consumer holds all the messages it may.
	ErrFull = errors.New("the consumer is full")
	// ErrGone means that the consumer, the sender's instance or the runtime has ended.
	ErrGone = errors.New("gone")
	// ErrType means that one name was used with two types, or that a body cannot be encoded or decoded.
	ErrType = errors.New("wrong type")
	// ErrTooLarge means that a message is too large to go between nodes.
	ErrTooLarge = errors.New("the message is too large")
)

var (
	errConsumerGone  = fmt.Errorf("%w: the consumer was closed or its instance ended", ErrGone)
	errSenderGone    = fmt.Errorf("%w: %w", ErrGone, core.ErrClosed)
	errRequesterGone = fmt.Errorf("%w: the requester no longer waits", ErrGone)
	errNoRoom        = fmt.Errorf("%w: %w", ErrFull, ErrTimeout)
	errTooLate       = fmt.Errorf("%w: the consumer is overloaded, and too little time was left to handle the request", ErrTimeout)
	errOwnRequest    = fmt.Errorf("%w but that of the requester's own instance, which is Serial and cannot answer while it waits", ErrNoHandlers)
	errOneWay        = fmt.Errorf("%w: its consumers are a topic's, and cannot reply", ErrType)
	errNotAsked      = fmt.Errorf("%w: the other side expects no further message", ErrNoHandlers)
)

type timeoutError struct{}

func (timeoutError) Error() string { return "timed out" }
func (timeoutError) Unwrap() error { return std.DeadlineExceeded }

// Error is every failure of the bus.
type Error struct {
	// Address is the name that the call was made on.
	Address string
	// Delivered is false if no handler has seen or will see the message, so that it is safe to send again.
	Delivered bool
	// Err is the cause: one of this package's errors, that of the caller's context, or the handler's own.
	Err error
}

// Error quotes the start of the address and gives the cause.
func (e *Error) Error() string { return fmt.Sprintf("eventbus: %.200q: %v", e.Address, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Failure is an error for handlers to return. Unlike others, it keeps its type between nodes.
type Failure struct {
	Code    int
	Message string
}

// Error gives the message and the code.
func (f *Failure) Error() string { return fmt.Sprintf("%s (code %d)", f.Message, f.Code) }

// interruption turns the reason why a caller's context ended into the bus's terms.
func interruption(from *core.Context, err error) error {
	switch {
	case errors.Is(err, std.DeadlineExceeded):
		return ErrTimeout
	case from.Err() != nil: // not Reached, since Done wakes a waiter just before the phase is recorded
		return errSenderGone
	}
	return err
}
