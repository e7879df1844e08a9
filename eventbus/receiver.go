package eventbus

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/shed"
)

// unroutedBit in receiver.accepted makes every further reservation fail.
const unroutedBit = 1 << 63

// receiver is the queue behind a consumer. It outlives the consumer when its instance restarts.
//
// A sender counts a message in accepted and then sends it to the port, which cannot fail. The port's task
// handles it, keeps it in the backlog, or fails it, and only then is it counted in finished. So the
// difference is all that the receiver holds; and since leaving sets a bit in accepted itself, no message
// can slip in behind a drain that waits for the two to meet.
type receiver struct {
	// Each group below is a cache line. Senders write this one.
	accepted  atomic.Uint64
	allowed   atomic.Uint64 // a recent finished+capacity, which spares senders the consumer's cache line
	types     types
	capacity  atomic.Uint64
	group     *core.Group
	successor *core.Group // whose take-over it stands, or stood, by for
	noRemote  bool
	listed    bool // in the receiver set; guarded by the table's mutex
	replaced  atomic.Bool

	// Both sides read these, and they rarely change.
	port         executor.Port
	consumer     atomic.Pointer[Consumer]
	controlled   atomic.Bool  // messages must pass flow control; written under mu
	watcherCount atomic.Int32 // how many must be told when finished grows
	publishGroup *string      // the name given to Group, or nil

	// The consumer writes this one.
	finished atomic.Uint64
	route    *route
	bus      *Bus
	leaving  container.Link[*receiver] // guarded by the table's mutex
	mu       sync.Mutex                // guards flow

	flow     flowControl
	overload shed.Estimate
}

// reserve counts one more message, unless the receiver is full or out of routing.
func (r *receiver) reserve() bool {
	for {
		n := r.accepted.Load()
		if n >= r.allowed.Load() {
			allowed := min(r.finished.Load()+r.capacity.Load(), unroutedBit)
			if n >= allowed {
				return false
			}
			r.allowed.Store(allowed)
		}
		if r.accepted.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (r *receiver) groupName() string {
	if r.publishGroup == nil {
		return ""
	}
	return *r.publishGroup
}

func (r *receiver) unrouted() bool { return r.accepted.Load()&unroutedBit != 0 }

func (r *receiver) acceptedSoFar() uint64 { return r.accepted.Load() &^ unroutedBit }

// unreserve takes back a reservation whose message was not sent.
func (r *receiver) unreserve() {
	r.accepted.Add(^uint64(0))
	r.noteProgress() // it is being replaced, so no waiting sender needs its room
}

func (r *receiver) String() string { return fmt.Sprintf("a handler of %.200q", r.route.name) }

// Run is the task for one message.
func (r *receiver) Run(body, meta any) {
	env, _ := meta.(*envelope)
	c := r.consumer.Load()
	if r.controlled.Load() || env != nil && env != plainPublished || !r.bus.inbound.Empty() {
		r.runSlow(c, held{body, env})
		return
	}
	if _, err := c.handler.deliver(&c.endpoint, body, env); err != nil {
		c.fail(env, err)
	}
	r.finish(nil, 0)
}

func (r *receiver) runSlow(c *Consumer, m held) {
	body, env := m.body, m.env
	if r.controlled.Load() || env == resumeMarker {
		next, ok := r.pass(m)
		if !ok {
			return
		}
		body, env = next.body, next.env
		executor.Current().SetCurrentMessage(body, env)
	}
	req, how := env.asking(), c.finishFlags()
	var timed shed.Work
	if req != nil {
		req.handler = &c.endpoint
		var admitted bool
		if timed, admitted = r.admit(held{body, env}, req); !admitted {
			r.finish(env, how|unhandled)
			return
		}
	}
	if how&inFlight != 0 {
		executor.Current().TrackCalls()
	}
	if chain := r.bus.inbound.List(); len(chain) > 0 {
		var err error
		if env, err = c.interceptInbound(chain, body, env); err != nil {
			if errors.Is(err, core.ErrDropped) {
				how |= mayAnswerLater
			} else {
				r.bus.undeliverable(r.route.name, held{body, env}, err)
			}
			r.finish(env, how|unhandled)
			return
		}
	}

	var reply any
	var err error
	if r.bus.tracer == nil {
		reply, err = c.handler.deliver(&c.endpoint, body, env)
	} else {
		reply, err = c.deliverTraced(body, env)
	}

	if timed.Deadline != 0 {
		r.overload.Ended(timed, r.bus.rt)
	}
	if !c.returnsReply {
		how |= mayAnswerLater
	}
	r.finish(env, how) // before the answer goes, so that the requester's next message finds room
	switch {
	case err != nil:
		c.fail(env, err)
	case req != nil && c.returnsReply:
		req.unshared = true
		_ = req.answer(reply, nil, nil) // the requester is told of any error
	}
}

// Failed settles the message whose handler or inbound interceptor panicked.
func (r *receiver) Failed(body, meta any, err error) {
	stopped, byInterceptor := meta.(brokenOff)
	if byInterceptor {
		r.bus.undeliverable(r.route.name, held{body, stopped.env}, err)
		r.finish(stopped.env, r.consumer.Load().finishFlags()|unhandled)
		return
	}
	env, _ := meta.(*envelope)
	if env == resumeMarker {
		return
	}
	c, req := r.consumer.Load(), env.asking()
	if s := c.owner.Supervisor(); s != nil && !s.Resumes() {
		r.bus.deadLetter(r.route.name, body, err)
	}
	r.finish(env, c.finishFlags())
	if req != nil {
		req.fail(&Error{Address: r.route.name, Delivered: true, Err: err})
	}
}

// finishFlags is how a message ends, as bits.
type finishFlags uint8

const (
	inFlight       finishFlags = 1 << iota // it has a place under MaxInFlight
	mayAnswerLater                         // if it is an unanswered request, it is its consumer's to answer
	unhandled                              // no handler saw it
)

// finish counts a message as finished and frees its place. env is nil if it has been dealt with already.
func (r *receiver) finish(env *envelope, how finishFlags) {
	if req := env.asking(); req != nil && !req.handlerReturned(how&mayAnswerLater != 0) {
		return // its answer panicked, after it was finished
	}
	if how&inFlight != 0 {
		executor.Current().AfterCalls(r.endInFlight)
	}
	if how&unhandled == 0 {
		r.finished.Add(1)
	} else {
		r.bus.routes.count(r.route.name, func(c *addressCounters) {
			c.unhandled++
			r.finished.Add(1)
		})
	}
	if r.watcherCount.Load() != 0 || r.route.waiting.Load() != 0 {
		r.announceRoom()
	}
	if env != nil && env.credit != nil { // last, so that the sender's next message finds room
		env.credit.giveBack()
	}
}

// finishFlags returns what is known of how each of the consumer's messages ends.
func (c *Consumer) finishFlags() finishFlags {
	if c.maxInFlight > 0 {
		return inFlight
	}
	return 0
}

func (r *receiver) announceRoom() {
	r.route.giveRoom(r)
	r.noteProgress()
}

func (r *receiver) noteProgress() {
	if r.watcherCount.Load() == 0 {
		return
	}
	t := &r.bus.routes
	if r.unrouted() && r.finished.Load() == r.acceptedSoFar() {
		t.mu.Lock()
		t.foldCounters(r)
		t.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flow.flushes.WakeIf(r.reached)
}

// fail passes a handler's error to the requester, or to the log if there is none.
func (at *endpoint) fail(env *envelope, err error) {
	if at.owner.Reached(core.Cancel) {
		err = fmt.Errorf("%w: %w", errConsumerGone, err)
	}
	if req := env.asking(); req == nil || !req.failWith(err) {
		at.owner.Logger().Error("a handler failed, and no sender waits to be told", "address", at.address, "error", err)
	}
}
