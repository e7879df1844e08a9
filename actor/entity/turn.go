package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/lazyctx"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/proto/wirev1"
)

var (
	errTurnEnded      = errors.New("the turn has ended")
	errInView         = errors.New("a view cannot send, remind, forget or delete")
	errSetAfterDelete = errors.New("the turn changed its State after Delete, which would drop that; to start afresh, only set the State")
	errNoTurn         = errors.New("the Turn was not made by a host")
)

// Turn is one call of a handler, and the context for whatever that does. The context ends when the handler returns,
// at its [TurnLimit], or with the host, but not when the requester gives up. A turn that takes longer is discarded and
// logged, and its key stays held until it returns.
//
// The methods may be called from any goroutine.
type Turn[S any] struct {
	std.Context
	// Key identifies the entity among those of its kind.
	Key string
	// State points to the entity's state, which is the zero value for a new one. It is this turn's own copy,
	// unless the kind is volatile.
	State *S
}

func (t *Turn[S]) inner() *turn {
	if t == nil || t.Context == nil {
		return nil
	}
	return turnOf(t.Context)
}

// Forget removes the entity's reminder or schedule of that name, if there is one.
func (t *Turn[S]) Forget(reminder string) {
	t.inner().mustChange("Forget", func(inner *turn) { inner.entity.state.forget(inner, reminder) })
}

// Delete removes the entity's reminders so far, and its state as the turn ends. Sends to it and from it stand, and so
// do its IDs. Its next turn finds the zero value. The turn fails if it then gives State another value that is not zero,
// since that would be dropped. Delete reads State, so no other goroutine may be changing that.
func (t *Turn[S]) Delete() {
	inner := t.inner()
	var state string
	if inner != nil && inner.state.Load()&returned == 0 {
		state = inner.host.state.snapshot(t.State)
	}
	inner.mustChange("Delete", func(inner *turn) {
		x := inner.needEffects()
		x.deleted, x.deletedState = true, state
		inner.entity.state.forgetAll(inner)
	})
}

// AfterCommit has fn run as a task of the host once the turn has committed, in the order of the turns. It runs at
// most once: not if the turn fails, nor if the host or the process ends first. What must happen needs a Send.
// On a multi-threaded worker it may overlap the key's later turns, but begins only once the key's last such function
// has returned or waits.
func (t *Turn[S]) AfterCommit(fn func(std.Context)) {
	if fn == nil {
		panic("entity: the function given to AfterCommit is nil")
	}
	inner := t.inner()
	inner.reportMisuse("AfterCommit", inner.whileOpen(func() error {
		x := inner.needEffects()
		x.afterCommit = append(x.afterCommit, fn)
		return nil
	}))
}

// Sync waits until the key's earlier turns are durable. A turn may begin while the last one commits, so call it before
// an effect that cannot be undone. If it returns an error, this turn will be discarded with them.
func (t *Turn[S]) Sync() error {
	if inner := t.inner(); inner != nil {
		return inner.sync(t)
	}
	return errNoTurn
}

// Attempt returns 1 on the first try of a send or reminder, and one more for each run of its handler that has failed.
// A try that a crash cut short is not counted. For a request it is 1.
func (t *Turn[S]) Attempt() int {
	if inner := t.inner(); inner != nil && inner.call.stored != nil {
		return int(inner.call.stored.attempts-inner.call.stored.unhandled) + 1
	}
	return 1
}

// Header returns the first value of a header of the request or send, whose name ignores case, or "".
func (t *Turn[S]) Header(name string) string {
	if inner := t.inner(); inner != nil {
		return inner.call.headers.Get(name)
	}
	return ""
}

// The bits of turn.state, which are only ever set.
const (
	returned = 1 << iota // set under mu
	overdue
)

// turn is a Turn where code is not generic. The task that runs it owns it until it has
// returned, and then whoever settles it; other goroutines use only what is under mu, and the atomics.
type turn struct {
	call     *call
	host     *host
	entity   *entity
	handler  *handler // nil until it is about to be called
	began    timer.Instant
	limit    timer.Entry
	timed    bool         // limit has been set
	unshared bool         // nothing leads here but its call
	context  *turnContext // nil until its handler is called
	scope    lazyctx.Scope
	span     trace.Span
	state    atomic.Uint32
	reply    value
	err      error
	next     *encodedState // a durable entity's state, if the handler has changed it
	changes  *effects      // what effects was when it returned

	mu      sync.Mutex
	effects *effects // nil until there is one
}

// effects are what a turn does besides changing its state.
type effects struct {
	lastingID    string
	randomID     string
	sentTo       map[receiver]int // how many sends have been given an ID
	deleted      bool
	deletedState string // a snapshot, as Delete found it
	misuse       error  // of a method that returns no error
	afterCommit  []func(std.Context)
	sends        []*call
	sentBytes    int
	stored       change.Effects // of a durable entity, but for its state and its receipt

	// See resident.Turn.
	then                     []func()
	linkedID                 string
	nextReplyTo              *storev1.ReplyTo
	admitted                 *stay
	dismissed, held, watches bool
	notice                   *value
}

// needEffects' caller holds mu, or the turn has not begun.
func (t *turn) needEffects() *effects {
	if t.effects == nil {
		t.effects = new(effects)
	}
	return t.effects
}

// whileOpen runs fn under mu, unless the turn has returned.
func (t *turn) whileOpen(fn func() error) error {
	if t == nil {
		return errNoTurn
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state.Load()&returned != 0 {
		return errTurnEnded
	}
	return fn()
}

// ifMayChange is whileOpen for what a view may not do.
func (t *turn) ifMayChange(fn func() error) error {
	return t.whileOpen(func() error {
		if t.handler.view {
			return errInView
		}
		return fn()
	})
}

func (t *turn) remind(to *target, name string, when timing, body value) error {
	return t.ifMayChange(func() error {
		if err := t.checkReminder(to, name); err != nil {
			return err
		}
		return t.entity.state.remind(t, name, when, &call{op: opSend, to: to, key: t.entity.key, body: body, shard: t.call.shard})
	})
}

func (t *turn) checkReminder(to *target, name string) error {
	switch k := t.host.kind; {
	case to.kind != k.kindID:
		return fmt.Errorf("the turn is of the kind %q, and an entity can remind only itself", k.name)
	case name == "" || len(name) > maxReminderName:
		return fmt.Errorf("the name of a reminder must have 1 to %d bytes, not %d", maxReminderName, len(name))
	}
	return nil
}

func (t *turn) mustChange(method string, fn func(*turn)) {
	t.reportMisuse(method, t.ifMayChange(func() error {
		fn(t)
		return nil
	}))
}

// reportMisuse fails the turn with err, or logs that if it is too late.
func (t *turn) reportMisuse(method string, err error) {
	if err == nil || t == nil {
		return
	}
	err = fmt.Errorf("%s: %w", method, err)
	if t.whileOpen(func() error { t.needEffects().misuse = err; return nil }) != nil {
		t.host.ctx.Logger().Error("a call on a turn had no effect", "address", t.call.to.address, "key", t.call.key, "error", err)
	}
}

// close ends the turn's context and its effects, and returns the reason, if any, why it fails besides err.
func (t *turn) close(err error) error {
	c, rt := t.call, t.host.kind.rt
	if t.context != nil && c.op == opRequest && c.id == "" && c.headers == nil && t.context.detach() {
		t.unshared = true
		t.state.Or(returned)
	} else {
		t.mu.Lock()
		t.state.Or(returned)
		if t.effects != nil {
			t.changes, err = t.effects, cmp.Or(err, t.effects.misuse)
		}
		t.mu.Unlock()
		t.scope.Cancel()
	}
	now := rt.Now()
	t.entity.idleSince = now
	if t.timed && !t.host.timers.Clear(&t.limit) {
		t.unshared = false // the timer's handler has it
	}
	if t.handler == nil || now < t.began.Add(t.host.turnLimit) {
		return err
	}
	t.OnTimer(nil)
	if isPanic(err) {
		return err
	}
	return t.host.overdueError()
}

func (h *host) overdueError() error {
	return fmt.Errorf("%w: the turn took more than %v, and was discarded", eventbus.ErrTimeout, h.turnLimit)
}

// BeforeWait sets the timer for the turn's limit. On an event loop a turn that never waits does without, since the
// watchdog reports it if it is slow.
func (t *turn) BeforeWait() {
	if !t.timed { // if the timers are closed, so is the turn's context
		t.timed = t.host.timers.Set(&t.limit, t.began.Add(t.host.turnLimit), t)
	}
}

// OnTimer reports a turn that is past its limit.
func (t *turn) OnTimer(closed error) {
	if closed == nil && t.state.Or(overdue)&overdue == 0 {
		c := t.call
		t.host.kind.rt.Overruns.Add(t.host.ctx.NewIncident(c.to.address, t.host.overdueError()))
		t.host.ctx.Logger().Error("a turn has run out of time, and holds its key until it returns",
			"address", c.to.address, "key", c.key, "limit", t.host.turnLimit)
	}
}

// holds reports whether the turn, or one that waits for it, has that key.
func (t *turn) holds(kind kindID, key string) bool {
	for heldKind, held := range t.heldKeys {
		if held == key && heldKind == kind {
			return true
		}
	}
	return false
}

// heldKeys yields the keys of the turn's callers, on other nodes too.
func (t *turn) heldKeys(yield func(kindID, string) bool) {
	for at := range t.callers {
		c := at.call
		if !yield(at.host.kind.kindID, c.key) {
			return
		}
		if c.relayed && !c.race.Has(reply.Ended) && slices.ContainsFunc(c.remote.chain, func(held *wirev1.EntityKey) bool {
			return !yield(kindIDOf(held), string(held.GetKey()))
		}) {
			return
		}
	}
}

// callers yields the turn, that which made its request, and so on, for as long as each still waits for the last.
func (t *turn) callers(yield func(*turn) bool) {
	for t != nil && t.state.Load()&returned == 0 && yield(t) && t.call.op == opRequest && !t.call.race.Has(reply.Ended) {
		t = t.call.parent
	}
}

func (t *turn) sync(ctx std.Context) error {
	s, e := t.call.shard, t.entity
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.state.Load()&returned != 0 {
		return errTurnEnded
	}
	if e.unsettled > 0 {
		if err := e.syncing.Wait(ctx, &s.mu, struct{}{}); err != nil {
			return err
		}
	}
	return e.commitErr
}
