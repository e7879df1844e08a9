package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/timer"
)

// maxHeaders is how many bytes of names and values a call may have.
const maxHeaders = 64 << 10

var (
	errSenderGone = fmt.Errorf("%w: %w", eventbus.ErrGone, core.ErrClosed)
	errHostGone   = fmt.Errorf("%w: the instance that hosted the entity has ended", eventbus.ErrGone)
	errNoHost     = fmt.Errorf("%w: no verticle hosts the kind", eventbus.ErrNoHandlers)
	errTooLate    = fmt.Errorf("%w: the host is overloaded, and too little time was left for the turn", eventbus.ErrTimeout)
)

// operation is what a call asks of its entity.
type operation uint8

const (
	opRequest operation = iota
	opSend              // a send that is not stored, or not yet
	opRetry             // of a stuck delivery
	opDrop              // likewise
	opRead              // of the committed state, which takes no turn
	opBuiltin           // a turn that needs no handler
	opDeliver           // a send from the inbox
	opRemind            // whichever reminder is due
	opWork              // a turn that the entity's resident has asked for
	opSweep             // one step of a purge
)

// call is one place in an entity's queue. Package reply describes the race to end one that is a request.
type call struct {
	// These do not change once it is queued, except that a reminder's turn fills in its own.
	op      operation
	relayed bool // it has come from another node
	passed  bool // it is a send that a turn's commit has passed on
	to      *target
	key     string
	body    value
	id      string
	headers packet.Headers
	from    *core.Context // nil if it was stored
	parent  *turn         // that made it, or nil
	shard   *shard
	stored  *storedCall // nil unless it was
	async   *async      // nil unless its requester does not wait
	span    trace.Span
	asked   timer.Instant
	timeout reply.Timeout

	// The shard's mutex guards these.
	host     *host // which has accepted it, and is to run it
	entity   *entity
	stay     *stay // the entity's, as the turn began, or that which has asked for it
	queued   bool
	watching bool   // it is among the shard's watchers
	released bool   // its host has ended it, and counts it until it is answered
	number   uint64 // among its shard's, if that has a route
	remote   *remote
	// A request with a mailUpTo waits for its sender's sends that were stamped by then.
	mailUpTo  uint64
	waiter    *delivery.Waiter
	hasWaited bool
	look      *look                 // nil unless it is queued, and its receipts have been looked for
	isNew     bool                  // its ID has no receipt; its turn reads this
	link      container.Link[*call] // in the entity's queue, or else among the shard's answers

	turn    turn
	ticket  *storeclient.Ticket    // nil unless it has met a congested store; its task owns it
	onAbort atomic.Pointer[func()] // ends what its task waits for before the handler, if its requester gives up

	race reply.Race // whose Begun is cleared only if another node turns the call away

	// The winner of the race writes these.
	reply value
	err   error
}

// async is what a request needs in place of a caller that waits.
type async struct {
	then    func()
	unwatch func() bool // set before the request is queued
	named   pending.Link
}

// isStored reports whether the call has come from the store: a send from an inbox, or a reminder.
func (c *call) isStored() bool { return c.op == opDeliver || c.op == opRemind }

func (c *call) resolvesStuck() bool { return c.op == opRetry || c.op == opDrop }

func (c *call) String() string { return fmt.Sprintf("a request to %q of %.200q", c.to.address, c.key) }

// open checks the caller, and applies the options.
func (c *call) open(ctx std.Context, to *target, key string, opts []eventbus.SendOption) error {
	c.to, c.key = to, key
	if own, _ := ctx.(*context.Context); own != nil { // as it usually is, which saves the searches
		c.from = (*core.Context)(own)
	} else if from, err := core.From(ctx); err != nil {
		return err
	} else {
		c.from, c.parent = from, turnOf(ctx)
	}
	if err := cmp.Or(to.err, naming.CheckKey(key), c.checkCaller(ctx)); err != nil {
		return err
	}
	if w := c.from.Runtime().Flows.Window(); w != nil {
		w.Count(c.from.Group().Name, to.address, to.kind.name)
	}
	given := packet.Settings{Timeout: packet.DefaultTimeout}
	for _, opt := range opts {
		if err := given.Apply(packet.Option(opt)); err != nil {
			return err
		}
	}
	size := 0
	for _, h := range given.Headers {
		size += len(h.Name) + len(h.Value) + 8 // with their framing
	}
	switch {
	case size > maxHeaders:
		return fmt.Errorf("%w: the headers have %d bytes, and the limit is %d", eventbus.ErrTooLarge, size, maxHeaders)
	case given.LocalOnly:
		return errors.New("LocalOnly is for the bus: an entity is wherever its key is")
	}
	c.id = given.ID
	c.headers = given.Headers
	c.asked = c.race.Start(ctx, c.from, given.Timeout)
	return nil
}

func (c *call) checkCaller(ctx std.Context) error {
	if c.parent != nil && c.parent.state.Load()&returned != 0 {
		return errTurnEnded
	}
	if err := c.from.Admits(ctx); err != nil {
		return c.interruption(err)
	}
	if c.from.Runtime().Closing() && c.from.Supervisor() == nil && core.Current() == nil {
		return errSenderGone // or outside code could keep the hosts busy for ever
	}
	return nil
}

// interruption turns the reason why the caller's wait ended into the bus's terms.
func (c *call) interruption(err error) error {
	switch {
	case errors.Is(err, std.DeadlineExceeded):
		return eventbus.ErrTimeout
	case errors.Is(err, std.Canceled) && c.from.Err() != nil:
		return errSenderGone
	}
	return err
}

// ask queues a request. If it returns an error, the request will not end in any other way.
func (c *call) ask(ctx std.Context) error {
	if c.parent != nil && c.op != opRead {
		if c.parent.holds(c.to.kind, c.key) {
			return ErrCycle
		}
		if err := c.parent.sync(ctx); err != nil {
			return c.interruption(err)
		}
	}
	k, err := kindFor(c)
	if err != nil {
		return err
	}
	c.declareRequest(k)
	c.shard, c.timeout.Queue = k.shardOf(c.key), c.from.Timeouts()
	if !c.isWatch() || len(c.body.data) == 0 { // a watcher's later calls mostly wait, and time out
		c.beginTrace(ctx, "request", trace.SpanKindClient)
	}
	if c.async != nil {
		c.from.BeginPending(pending.Call, &c.async.named, c)
		if ctx != c.from.Public() && ctx.Done() != nil {
			c.watch(ctx)
		}
	}
	if !c.timeout.Set(&c.race, c) {
		c.abort(errSenderGone)
	} else if err := c.submit(); err != nil {
		c.end(value{}, c.to.fail(false, err))
	}
	if c.async != nil && c.race.Has(reply.Ended) {
		c.timeout.Clear() // it may have ended before that was set
	}
	return nil
}

// start opens and asks a call of this package's own, whose body is set and which has no options.
func (c *call) start(ctx std.Context, to *target, key string) error {
	err := c.open(ctx, to, key, nil)
	if err == nil {
		err = c.ask(ctx)
	}
	return to.fail(false, err)
}

// request is start, and waits for the outcome.
func (c *call) request(ctx std.Context, to *target, key string) error {
	if err := c.start(ctx, to, key); err != nil {
		return err
	}
	c.await(ctx)
	return c.err
}

// watch gives the request up when ctx ends.
func (c *call) watch(ctx std.Context) {
	var set sync.Mutex // keeps conclude from reading unwatch too early
	set.Lock()
	defer set.Unlock()
	c.async.unwatch = c.from.Runtime().AfterDone(ctx, func() {
		set.Lock()
		defer set.Unlock()
		c.GiveUp(ctx.Err())
	})
}

// await waits until the request has ended, which it does at the latest when ctx does.
// It reports whether the timeout was cleared before it could fire.
func (c *call) await(ctx std.Context) (cleared bool) { return c.timeout.Await(ctx, c.from, &c.race, c) }

var spareCalls = sync.Pool{New: func() any { return &call{op: opRequest} }}

// recycle gives c to a later request, if nothing else can reach it: Tell was the last that its host did
// with it. Only the requester calls it, and only if the timeout never fired.
func (c *call) recycle() {
	if c.err == nil && c.turn.unshared && c.to.kind.volatile {
		*c = call{op: opRequest}
		spareCalls.Put(c)
	}
}

// OnTimer is called at the deadline, or when the requester's context closes.
func (c *call) OnTimer(closed error) {
	if closed != nil {
		c.abort(errSenderGone)
	} else {
		c.abort(eventbus.ErrTimeout)
	}
}

// GiveUp is abort, for a requester whose context has ended.
func (c *call) GiveUp(why error) { c.abort(c.interruption(why)) }

// abort ends the request for its requester. If its turn has not begun, it never will.
func (c *call) abort(cause error) {
	if won, begun := c.race.End(); won {
		c.shard.withdraw(c, cause)
		stop := c.onAbort.Load()
		if stop != nil {
			(*stop)()
		}
		c.err = c.to.fail(begun, cause)
		c.conclude()
	}
}

// end reports false if the request has ended already.
func (c *call) end(answer value, err error) bool {
	if won, _ := c.race.End(); !won {
		return false
	}
	c.reply, c.err = answer, err
	c.conclude()
	return true
}

func (c *call) conclude() {
	if c.span != nil {
		telemetry.End(c.span, errorType(c.err), c.err)
	}
	if c.relayed {
		c.answerPeer()
		return
	}
	if c.async == nil {
		c.race.Tell()
		return
	}
	defer c.from.EndPending(pending.Call, &c.async.named)
	c.timeout.Clear()
	if c.async.unwatch != nil {
		c.async.unwatch()
	}
	c.async.then()
}

// answer passes on how a call that was not stored has ended. The caller holds no lock.
func (c *call) answer() {
	if c.released {
		defer c.host.countFinished() // read now, since the requester may recycle c
	}
	t, delivered := &c.turn, c.race.Has(reply.Begun)
	rt := c.shard.kind.rt
	switch {
	case c.op != opSend || c.relayed:
		if !c.end(t.reply, c.to.fail(delivered, t.err)) && delivered && t.err == nil && c.op == opRequest {
			late := core.DeadLetter{Address: c.to.address, Body: t.reply.reportedBody(), Reply: true, Reason: eventbus.ErrTimeout}
			rt.DeadLetters.Add(late)
		}
	case t.err == errSkipped: //nolint:errorlint // a reminder whose shard has gone, which is counted as forgotten
	case t.err != nil && !delivered:
		c.deadLetter(rt, t.err)
	case t.err != nil && !isPanic(t.err): // which has been reported
		rt.Logger.Error("a turn failed, and no sender waits to be told", "address", c.to.address, "key", c.key, "error", t.err)
	}
}

func (c *call) deadLetter(rt *core.Runtime, reason error) {
	rt.DeadLetters.Add(core.DeadLetter{Address: c.to.address, Body: c.body.reportedBody(), Reason: reason})
}

func (v *value) reportedBody() any {
	if v.encoding != 0 {
		return v.data
	}
	return v.given
}

func isPanic(err error) bool {
	_, panicked := err.(*core.PanicError) //nolint:errorlint // that of a request which the handler made is not its own
	return panicked
}
