// Package stopping divides the time of a stop among its steps, and lists what did not finish in it.
package stopping

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Timeout bounds a stop whose caller set no deadline.
	Timeout = 30 * time.Second
	// Grace is how long cancelled code is given to return before it is left behind.
	Grace = 250 * time.Millisecond

	maxStuckNamed = 16
)

// Request is one request to stop: its deadline, and the list of what did not finish by then.
type Request struct {
	// Context ends at the deadline, when the rest is cancelled.
	Context context.Context
	// GraceContext ends a little later, when even cancelled code is no longer waited for.
	GraceContext context.Context

	whole   *Request    // of which this is a step, or nil
	hadTime bool        // its deadline was ahead when it was made
	shared  atomic.Bool // see Share
	expire  context.CancelFunc
	release func()

	mu      sync.Mutex
	stuck   []string
	omitted int
	next    []*Request // later requests for the same thing, which are told what is stuck too
}

// NewRequest returns a request with the deadline of ctx. The caller must Release it.
func NewRequest(ctx context.Context) *Request {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(Timeout)
	}
	r := &Request{hadTime: time.Now().Before(deadline)}
	r.Context, r.expire = context.WithDeadline(context.Background(), deadline)
	last, giveUp := context.WithCancel(context.Background())
	r.GraceContext = last
	grace := time.AfterFunc(math.MaxInt64, giveUp)
	unwatch := context.AfterFunc(r.Context, func() { grace.Reset(Grace) })
	r.release = func() {
		unwatch()
		grace.Stop()
		r.expire()
		giveUp()
	}
	return r
}

// Release frees the request's timers.
func (r *Request) Release() { r.release() }

// ExpireWith brings the deadline forward to the moment that ctx is cancelled, until stop is called.
func (r *Request) ExpireWith(ctx context.Context) (stop func() bool) {
	expire := func() {
		if deadline, _ := r.Context.Deadline(); time.Now().Before(deadline) {
			r.expire()
		}
	}
	if ctx.Err() != nil {
		expire()
	}
	return context.AfterFunc(ctx, expire)
}

// AlsoBoundBy holds r to the deadline of a later request too, and shares what is stuck with it.
func (r *Request) AlsoBoundBy(later *Request) (stop func() bool) {
	if later == r {
		return func() bool { return false }
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = append(r.next, later)
	return r.ExpireWith(later.Context)
}

// Step is the one way in which a stop's time is divided. If later steps follow, it returns the request for a step
// that ends when three quarters of the time that is left have passed. A step that is prompt uses up none of that,
// so any number of those may come first, and one that is stuck still leaves some to the rest.
func (r *Request) Step(laterSteps bool) (step *Request, end func()) {
	if !laterSteps {
		return r, func() {}
	}
	return r.Part(3, 4)
}

// Part returns the request for a step that may take so many parts of the time that is left. One that waits for
// others to stop takes more than Step gives, so that it outlasts their own steps.
func (r *Request) Part(parts, of int64) (step *Request, end func()) {
	deadline, _ := r.Context.Deadline()
	step = &Request{GraceContext: r.GraceContext, whole: r}
	step.Context, end = context.WithTimeout(r.Context, time.Duration(int64(time.Until(deadline))/of*parts))
	return step, end
}

// Share says that steps follow whatever stops under r from now on, such as those of a parent.
func (r *Request) Share() { r.shared.Store(true) }

// Shared reports whether Share has been called.
func (r *Request) Shared() bool { return r.shared.Load() }

// FirstHalf returns a context for a wait that may have no end, and so must leave time for the rest.
func (r *Request) FirstHalf() (context.Context, context.CancelFunc) {
	deadline, _ := r.Context.Deadline()
	return context.WithTimeout(r.Context, time.Until(deadline)/2)
}

// Overruns calls wait with the request's context, and reports whether the deadline came first. Work that
// the deadline cancelled may finish before its waiter notices, so the result of wait is not enough.
func (r *Request) Overruns(wait func(context.Context) error) bool {
	inTime := r.Context.Err() == nil
	return wait(r.Context) != nil || inTime && r.Context.Err() != nil
}

// Finished notes that c has stopped. If that took past the deadline and nothing has been named, c is.
func (r *Request) Finished(c fmt.Stringer) {
	if r.Context.Err() != nil && r.Err() == nil {
		r.Stuck(c, "a task")
	}
}

// Stuck records that something in c did not finish in time.
func (r *Request) Stuck(c fmt.Stringer, what string) {
	r.Record(what + " of " + c.String())
}

// Record is Stuck for something outside any context.
func (r *Request) Record(what string) {
	if r.whole != nil {
		r.whole.Record(what)
		return
	}
	r.mu.Lock()
	known := slices.Contains(r.stuck, what)
	full := len(r.stuck) == maxStuckNamed
	switch {
	case known:
	case full:
		r.omitted++
	default:
		r.stuck = append(r.stuck, what)
	}
	next := r.next
	r.mu.Unlock()
	if known || full {
		return
	}
	for _, later := range next {
		later.Record(what)
	}
}

// Err names what was stuck, or is nil.
func (r *Request) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.stuck) == 0 {
		return nil
	}
	names := strings.Join(r.stuck, "; ")
	if r.omitted > 0 {
		names += fmt.Sprintf("; and %d more", r.omitted)
	}
	cause := r.Context.Err()
	if deadline, _ := r.Context.Deadline(); cause == nil || !time.Now().Before(deadline) {
		cause = context.DeadlineExceeded
	}
	return fmt.Errorf("vertigo: stopping was cut short (%w); stuck: %s", cause, names)
}

// OrHalfGrace returns the context of r or, past its deadline, one that leaves the close hooks half of the grace.
func (r *Request) OrHalfGrace() (context.Context, func()) {
	if r.Context.Err() == nil {
		return r.Context, func() {}
	}
	return context.WithTimeout(r.GraceContext, Grace/2)
}

// UserStep is Step for a verticle's Stop or a close hook. Those of one instance have the stop's own deadline, unless
// a parent's follow. One that only begins once that has passed still gets a share of the grace.
func (r *Request) UserStep() (step *Request, end func()) {
	deadline, _ := r.Context.Deadline()
	if !errors.Is(r.Context.Err(), context.DeadlineExceeded) || !r.hadTime {
		return r.Step(r.shared.Load())
	}
	step = &Request{GraceContext: r.GraceContext, whole: r}
	step.Context, end = context.WithTimeout(r.GraceContext, time.Until(deadline.Add(Grace))/4*3)
	return step, end
}
