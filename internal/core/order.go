package core

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// StopTimeout bounds a stop whose caller set no deadline.
	StopTimeout = 30 * time.Second
	// Grace is how long cancelled code is given to return before it is left behind.
	Grace = 250 * time.Millisecond

	maxStuckNamed = 16
)

// Order is one request to stop: its deadline, and the list of what did not finish by then.
type Order struct {
	// Context ends at the deadline, when the rest is cancelled.
	Context context.Context
	// Last ends a little later, when even cancelled code is no longer waited for.
	Last context.Context

	expire  context.CancelFunc
	release func()

	mu     sync.Mutex
	stuck  []string
	unsaid int
	next   []*Order // later orders for the same thing, which are told what is stuck too
}

// NewOrder returns an order with the deadline of ctx. The caller must Release it.
func NewOrder(ctx context.Context) *Order {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(StopTimeout)
	}
	o := &Order{}
	o.Context, o.expire = context.WithDeadline(context.Background(), deadline)
	last, giveUp := context.WithCancel(context.Background())
	o.Last = last
	grace := time.AfterFunc(math.MaxInt64, giveUp)
	unwatch := context.AfterFunc(o.Context, func() { grace.Reset(Grace) })
	o.release = func() {
		unwatch()
		grace.Stop()
		o.expire()
		giveUp()
	}
	return o
}

// Release frees the order's timers.
func (o *Order) Release() { o.release() }

// ExpireWith brings the deadline forward to the moment that ctx is cancelled, until stop is called.
func (o *Order) ExpireWith(ctx context.Context) (stop func() bool) {
	expire := func() {
		if deadline, _ := o.Context.Deadline(); time.Now().Before(deadline) {
			o.expire()
		}
	}
	if ctx.Err() != nil {
		expire()
	}
	return context.AfterFunc(ctx, expire)
}

// Follow holds o to the deadline of a later order too, and shares what is stuck with it.
func (o *Order) Follow(later *Order) (stop func() bool) {
	if later == o {
		return func() bool { return false }
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.next = append(o.next, later)
	return o.ExpireWith(later.Context)
}

// FirstHalf returns a context for a wait that may have no end, and so must leave time for the rest.
func (o *Order) FirstHalf() (context.Context, context.CancelFunc) {
	deadline, _ := o.Context.Deadline()
	return context.WithTimeout(o.Context, time.Until(deadline)/2)
}

// Overruns calls wait with the order's context, and reports whether the deadline came first. Work that
// the deadline cancelled may finish before its waiter notices, so the result of wait is not enough.
func (o *Order) Overruns(wait func(context.Context) error) bool {
	inTime := o.Context.Err() == nil
	return wait(o.Context) != nil || inTime && o.Context.Err() != nil
}

// Finished notes that c has stopped. If that took past the deadline and nothing has been named, c is.
func (o *Order) Finished(c *Context) {
	if o.Context.Err() != nil && o.Err() == nil {
		o.Stuck(c, "a task")
	}
}

// Stuck records that something in c did not finish in time.
func (o *Order) Stuck(c *Context, what string) {
	o.Record(what + " of " + c.String())
}

// Record is Stuck for something outside any context.
func (o *Order) Record(what string) {
	o.mu.Lock()
	known := slices.Contains(o.stuck, what)
	full := len(o.stuck) == maxStuckNamed
	switch {
	case known:
	case full:
		o.unsaid++
	default:
		o.stuck = append(o.stuck, what)
	}
	next := o.next
	o.mu.Unlock()
	if known || full {
		return
	}
	for _, later := range next {
		later.Record(what)
	}
}

// Err names what was stuck, or is nil.
func (o *Order) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.stuck) == 0 {
		return nil
	}
	names := strings.Join(o.stuck, "; ")
	if o.unsaid > 0 {
		names += fmt.Sprintf("; and %d more", o.unsaid)
	}
	cause := o.Context.Err()
	if deadline, _ := o.Context.Deadline(); cause == nil || !time.Now().Before(deadline) {
		cause = context.DeadlineExceeded
	}
	return fmt.Errorf("vertigo: stopping was cut short (%w); stuck: %s", cause, names)
}

// String names the context for people.
func (c *Context) String() string {
	if c.group.ID == "" {
		return "a context outside any deployment"
	}
	return fmt.Sprintf("%q (deployment %s, instance %d)", c.group.Name, c.group.ID, c.index)
}
