package entity

import (
	"cmp"
	std "context"
	"errors"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/packet"
)

var (
	errNextNotCalled = errors.New("an interceptor returned no error, though next had not been called and returned")
	errNextMisused   = errors.New("an interceptor may call next only once, and only before it returns")
)

// Call describes a turn or a read to a function that was given to [Intercept].
type Call struct {
	// Kind and Method are the names that were given to [NewKind] and [NewMethod], and Key is the entity's.
	Kind, Method, Key string

	headers packet.Headers
}

// Header returns the first value of a header of the request or send, whose name ignores case, or "".
func (c Call) Header(name string) string { return c.headers.Get(name) }

type interceptor = func(ctx std.Context, call Call, next func() error) error

// Intercept has fn run around each turn of the host: of a request, a view, a send or a reminder. ctx is the turn's.
// fn calls next, once, to run the handler. The first interceptor that is given is the outermost.
//
// An error from fn discards the turn, as the handler's would, and the handler's error stands even if fn returns none.
// A call that repeats an [ID] passes through fn too, as a view whose next does nothing. So a check of who may call
// also guards the remembered reply.
//
// Each state that [Kind.Get], [Kind.Watch] or [Index.List] gives passes through fn as well, with the method "Get",
// "Watch" or "List" and no headers. That is a task of the host, but no turn. [Kind.Purge] is a turn of the method
// "Purge", and an operator's change of a state one of "Replace".
func Intercept(fn func(ctx std.Context, call Call, next func() error) error) Option {
	return func(s *settings) error {
		if fn == nil {
			return errors.New("the function given to Intercept is nil")
		}
		s.interceptors = append(s.interceptors, fn)
		return nil
	}
}

// The states of one interceptor's next.
const (
	nextReady = iota
	nextRunning
	nextReturned
	nextExpired
)

// intercept runs handle inside the interceptors. If it returns nil, handle has returned nil.
func (c *call) intercept(ctx std.Context, interceptors []interceptor, handle func() error) error {
	if len(interceptors) == 0 {
		return handle()
	}
	var state atomic.Uint32
	var inner error // written before state is nextReturned
	call := Call{Kind: c.to.kind.name, Method: c.to.method, Key: c.key, headers: c.headers}
	err := interceptors[0](ctx, call, func() error {
		if !state.CompareAndSwap(nextReady, nextRunning) {
			return errNextMisused
		}
		inner = c.intercept(ctx, interceptors[1:], handle)
		state.Store(nextReturned)
		return inner
	})
	if state.Swap(nextExpired) != nextReturned {
		return cmp.Or(err, errNextNotCalled)
	}
	return cmp.Or(err, inner)
}

// interceptRepeat asks the interceptors whether a call may have the reply that is remembered for its ID.
func (t *turn) interceptRepeat() error {
	if len(t.host.interceptors) == 0 {
		return nil
	}
	return t.handleBuiltin(&handler{view: true}, func(std.Context) error { return nil })
}
