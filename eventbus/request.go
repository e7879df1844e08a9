package eventbus

import (
	std "context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/timer"
)

// The bits of a request's race.State, which are only ever set.
const (
	ended = reply.Ended
	begun = reply.Begun
)

const (
	answered  = reply.FirstSpare << iota // the consumer has answered, in time or not
	returned                             // the handler is over
	abandoned                            // the requester gave up, which ends it unless it is relayed
	expired                              // it ended because the deadline passed
	queued                               // a receiver has accepted it
	refused                              // it ended in the queue, and its requester was told so
	tracked                              // there is something for release to release
)

// request is one wait for a reply. Package reply describes the race to end it.
type request struct {
	envelope
	*requestContext

	// The requester writes these before it sends.
	conversing bool
	measured   bool // for telemetry
	relayed    bool // it stands in for one on another node
	replyType  bodyType
	requester  endpoint
	timeout    reply.Timeout
	began      timer.Instant
	span       trace.Span         // nil without a tracer
	activity   *executor.Activity // of the Serial task that may be waiting for then
	then       func()             // for RequestAsync, called in place of Tell

	// The consumer's task sets this, before it answers, if no Message was made that could still lead here.
	unshared bool

	// The winner writes these.
	reply    any
	replyEnv *envelope
	err      error

	mu       sync.Mutex
	deferred *deferredReply
	unwatch  func() bool
	named    pending.Link // guarded by the requester's context
	remoteID uint64       // under which another node is to answer it
}

var spareRequests = sync.Pool{New: func() any { return new(request) }}

func newRequest() *request {
	r := spareRequests.Get().(*request)
	r.requestContext = new(requestContext)
	return r
}

// recycle gives r to a later request, if nothing else can reach it: Tell was the last that its
// consumer did with it. Only the requester calls it, and only if the timeout never fired.
func (r *request) recycle() {
	if r.err == nil && r.unshared && r.remoteID == 0 {
		*r = request{}
		spareRequests.Put(r)
	}
}

// begin sets the deadline. From here on the request can end.
func (r *request) begin(ctx std.Context, requester endpoint, settings *sendSettings) error {
	from := requester.owner
	r.requester, r.headers, r.request = requester, settings.headers, r
	r.began = r.race.Start(ctx, from, settings.timeout)
	r.timeout.Queue = from.Timeouts()
	if r.isPending() {
		r.activity = executor.Current().SerialActivity()
		from.BeginPending(pending.Call, &r.named, r)
	}
	if !r.timeout.Set(&r.race, r) {
		if r.isPending() {
			from.EndPending(pending.Call, &r.named)
		}
		return errSenderGone
	}
	if r.then != nil && ctx != from.Public() && ctx.Done() != nil {
		r.track(func() { r.unwatch = from.Runtime().AfterDone(ctx, func() { r.GiveUp(ctx.Err()) }) })
	}
	return nil
}

func (r *request) String() string { return fmt.Sprintf("a request to %.200q", r.requester.address) }

// start reports whether the request is still wanted. From then on it counts as delivered.
func (r *request) start() bool { return r.race.State.Or(begun)&(ended|abandoned) == 0 }

// isPending reports whether the requester's drain waits for r. It does not for one that it only relays.
func (r *request) isPending() bool { return r.then != nil && !r.relayed }

// OnTimer ends the request at its deadline, or when the requester's instance ends.
func (r *request) OnTimer(closed error) {
	if closed == nil {
		closed = std.DeadlineExceeded
	}
	r.GiveUp(closed)
}

func (r *request) GiveUp(why error) {
	how := uint32(ended | abandoned)
	if errors.Is(why, std.DeadlineExceeded) {
		how = ended | expired
	}
	delivered := true
	for {
		state := r.race.State.Load()
		if state&ended != 0 {
			return
		}
		next := state | how
		// The node that made a relayed request has a deadline of its own, and will not hear of this.
		if delivered = state&(queued|begun) != queued || r.relayed; !delivered {
			next |= refused
		}
		if r.race.State.CompareAndSwap(state, next) {
			break
		}
	}
	cause := interruption(r.requester.owner, why)
	if !delivered {
		r.requester.bus.countRefusal(r.requester.address)
		if r.then != nil && how&abandoned != 0 {
			cause = &core.SkippedError{What: "the request was not handled", Cause: cause}
		}
	}
	r.err = &Error{Address: r.requester.address, Delivered: delivered, Err: cause}
	r.conclude()
}

// refuse ends a request that no handler has seen. It reports whether the requester knows that.
func (r *request) refuse(cause error) bool {
	return r.fail(&Error{Address: r.requester.address, Err: cause}) || r.race.State.Load()&refused != 0
}

func (r *request) fail(err *Error) bool {
	if r.race.State.Or(ended|answered)&ended != 0 {
		return false
	}
	r.err = err
	if !err.Delivered {
		r.requester.bus.countRefusal(err.Address)
	}
	r.conclude()
	return true
}

// failWith ends the request with a handler's error. It reports false if that error reaches nobody and
// says more than that the request was over.
func (r *request) failWith(cause error) bool {
	overtaken := errors.Is(cause, std.DeadlineExceeded) || errors.Is(cause, std.Canceled)
	if overtaken && r.requester.owner.Runtime().Now() >= r.race.Deadline {
		r.GiveUp(std.DeadlineExceeded) // the handler saw the deadline before the timer did
	}
	wasAnswered := r.race.State.Load()&answered != 0
	return r.fail(&Error{Address: r.requester.address, Delivered: true, Err: cause}) || overtaken || wasAnswered
}

func (r *request) conclude() {
	r.release()
	if r.measured {
		r.endMeasure()
	}
	if r.then == nil {
		r.race.Tell()
		return
	}
	r.timeout.Clear()
	if r.isPending() {
		defer r.requester.owner.EndPending(pending.Call, &r.named)
	}
	if chain := r.requester.bus.inbound.List(); len(chain) > 0 && r.err == nil && !r.relayed {
		r.requester.owner.EnqueueIn(r.activity, func() {
			defer r.then()
			r.interceptReply(r.requester.owner.Public(), chain)
		})
		return
	}
	r.then()
}

// await waits until the request has ended, which it does at the latest when ctx does.
// It reports whether the timeout was cleared before it could fire.
func (r *request) await(ctx std.Context) (cleared bool) {
	cleared = r.timeout.Await(ctx, r.requester.owner, &r.race, r)
	if chain := r.requester.bus.inbound.List(); len(chain) > 0 && r.err == nil {
		r.interceptReply(ctx, chain)
	}
	return cleared
}

// handlerReturned reports whether this is the first call.
func (r *request) handlerReturned(mayAnswerLater bool) bool {
	state := r.race.State.Or(returned)
	if state&(ended|returned) == 0 && mayAnswerLater {
		r.deferReply()
	}
	if state&tracked != 0 {
		r.release()
	}
	return state&returned == 0
}

// track runs acquire, which sets something for release to release. The bit is set first and release is called
// after, so that an end that races with it is never missed.
func (r *request) track(acquire func()) {
	r.race.State.Or(tracked)
	r.mu.Lock()
	acquire()
	r.mu.Unlock()
	r.release()
}

func (r *request) release() {
	if r.race.State.Load()&(tracked|ended) != tracked|ended {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unwatch != nil {
		r.unwatch()
	}
	if r.remoteID != 0 {
		r.requester.bus.remote.forget(r.remoteID, r.race.State.Load()&abandoned != 0)
	}
	if r.deferred != nil && r.handler.owner.Detach(&r.deferred.link) {
		r.handler.owner.EndPending(pending.Reply, &r.deferred.named)
	}
	r.cancelIfDue()
}

func replyOf[R any](r *request) (R, error) {
	reply, ok := r.reply.(R)
	if r.err == nil && !ok && !typeOf[R]().holds(r.reply) {
		r.rejectReply(fmt.Errorf("%w: the reply is %T, not %v", ErrType, r.reply, typeOf[R]()))
	}
	if r.err != nil {
		var none R
		return none, r.err
	}
	return reply, nil
}
