package eventbus

import (
	std "context"
	"errors"
	"fmt"
	"sync"

	"github.com/vertigo/vertigo/internal/core"
)

// The bits of request.state, which are only ever set.
const (
	ended     = 1 << iota // whoever sets it writes the outcome, and no one else does
	answered              // the consumer has had its one say, in time or not
	returned              // the handler is over
	abandoned             // it ended because the requester gave up
	expired               // it ended because the deadline passed
	tracked               // there is something for tidy to release
)

// request is one wait for a reply. A reply, a failure, the deadline and the requester's cancellation race
// to set ended; the winner writes the outcome and then tells the requester, exactly once.
type request struct {
	envelope
	*requestContext

	// The requester writes these before it sends.
	conversing bool
	relayed    bool // it stands in for one on another node
	replyType  bodyType
	requester  site
	agenda     *core.Agenda
	alarm      core.Alarm
	measure    *measure // nil without telemetry
	then       func()   // for RequestAsync, called in place of firing done

	// The consumer's task sets this, before it answers, if no Message was made that could still lead here.
	unshared bool

	// The winner writes these.
	reply    any
	replyEnv *envelope
	err      error

	mu       sync.Mutex
	debt     *debt
	unwatch  func() bool
	remoteID uint64 // under which another node is to answer it
}

var spareRequests = sync.Pool{New: func() any { return new(request) }}

func newRequest() *request {
	r := spareRequests.Get().(*request)
	r.requestContext = new(requestContext)
	return r
}

// recycle gives r to a later request, if nothing else can reach it: firing done was the last that its
// consumer did with it. Only the requester calls it, and only if the alarm never rang.
func (r *request) recycle() {
	if r.err == nil && r.unshared && r.remoteID == 0 {
		*r = request{}
		spareRequests.Put(r)
	}
}

// begin sets the deadline. From here on the request can end.
func (r *request) begin(ctx std.Context, requester site, settings *sendSettings) error {
	from := requester.owner
	r.requester, r.headers, r.request = requester, settings.headers, r
	r.deadline = from.Runtime().Now().Add(settings.timeout)
	derived := ctx != from.Face()
	if derived {
		if deadline, ok := ctx.Deadline(); ok {
			r.deadline = min(r.deadline, from.Runtime().InstantOf(deadline))
		}
	}
	if r.agenda = from.Timeouts(); r.isErrand() {
		from.BeginErrand(core.Call)
	}
	if !r.agenda.Set(&r.alarm, r.deadline, r) {
		if r.isErrand() {
			from.EndErrand(core.Call)
		}
		return errSenderGone
	}
	if r.then != nil && derived && ctx.Done() != nil {
		r.track(func() { r.unwatch = from.Runtime().AfterDone(ctx, func() { r.giveUp(ctx.Err()) }) })
	}
	return nil
}

// isErrand reports whether the requester's drain waits for r. It has no stake in one that it only relays.
func (r *request) isErrand() bool { return r.then != nil && !r.relayed }

// Ring ends the request at its deadline, or when the requester's instance ends.
func (r *request) Ring(closed error) {
	if closed == nil {
		closed = std.DeadlineExceeded
	}
	r.giveUp(closed)
}

func (r *request) giveUp(why error) {
	how := uint32(abandoned)
	if errors.Is(why, std.DeadlineExceeded) {
		how = expired
	}
	for {
		state := r.state.Load()
		if state&ended != 0 {
			return
		}
		if r.state.CompareAndSwap(state, state|ended|how) {
			break
		}
	}
	r.err = &Error{Address: r.requester.address, Delivered: true, Err: interruption(r.requester.owner, why)}
	r.conclude()
}

// refuse ends a request that no handler has seen. It reports false if the requester had given up.
func (r *request) refuse(cause error) bool {
	return r.fail(&Error{Address: r.requester.address, Err: cause})
}

func (r *request) fail(err *Error) bool {
	if r.state.Or(ended|answered)&ended != 0 {
		return false
	}
	if r.err = err; !err.Delivered {
		r.requester.bus.countRefusal(err.Address)
	}
	r.conclude()
	return true
}

// failWith ends the request with a handler's error. It reports false if that error reaches nobody and
// says more than that the request was over.
func (r *request) failWith(cause error) bool {
	overtaken := errors.Is(cause, std.DeadlineExceeded) || errors.Is(cause, std.Canceled)
	if overtaken && r.requester.owner.Runtime().Now() >= r.deadline {
		r.giveUp(std.DeadlineExceeded) // the handler saw the deadline before the alarm did
	}
	hadSay := r.state.Load()&answered != 0
	return r.fail(&Error{Address: r.requester.address, Delivered: true, Err: cause}) || overtaken || hadSay
}

func (r *request) conclude() {
	if r.tidy(); r.measure != nil {
		r.endMeasure()
	}
	if r.then == nil {
		r.done.Fire()
		return
	}
	r.agenda.Clear(&r.alarm)
	if r.isErrand() {
		defer r.requester.owner.EndErrand(core.Call)
	}
	if chain := r.requester.bus.inbound.List(); len(chain) > 0 && r.err == nil && !r.relayed {
		r.requester.owner.Enqueue(func() {
			defer r.then()
			r.interceptReply(r.requester.owner.Face(), chain)
		})
		return
	}
	r.then()
}

// await waits until the request has ended, which it does at the latest when ctx does.
// It reports whether the alarm was cleared before it could ring.
func (r *request) await(ctx std.Context) (silenced bool) {
	from, limit := r.requester.owner, ctx
	if ctx == from.Face() && r.agenda == from.Agenda() {
		limit = std.Background() // the alarm rings when this context ends
	}
	if err := r.done.WaitIn(limit, from); err != nil {
		r.giveUp(err)
		r.done.WaitRegardless()
	}
	silenced = r.agenda.Clear(&r.alarm)
	if chain := r.requester.bus.inbound.List(); len(chain) > 0 && r.err == nil {
		r.interceptReply(ctx, chain)
	}
	return silenced
}

// handlerReturned reports whether this is the first call.
func (r *request) handlerReturned(mayAnswerLater bool) bool {
	state := r.state.Or(returned)
	if state&(ended|returned) == 0 && mayAnswerLater {
		r.owe()
	}
	if state&tracked != 0 {
		r.tidy()
	}
	return state&returned == 0
}

// debt is a request that its consumer has kept to answer later. It fails when that instance ends.
type debt struct {
	request *request
	link    core.Link[core.Resource]
}

func (r *request) owe() {
	attached := false
	r.track(func() {
		r.debt = &debt{request: r}
		if attached = r.handler.owner.Attach(&r.debt.link, r.debt, core.Cancel); attached {
			r.handler.owner.BeginErrand(core.Debt)
		}
	})
	if !attached {
		r.debt.Wind(core.Cancel, nil)
	}
}

func (d *debt) Wind(phase core.Phase, _ *core.Order) {
	if phase == core.Cancel {
		d.request.fail(&Error{Address: d.request.requester.address, Delivered: true, Err: errConsumerGone})
	}
}

// track runs acquire, which sets something for tidy to release. The bit is set first and tidy is called
// after, so that an end that races with it is never missed.
func (r *request) track(acquire func()) {
	r.state.Or(tracked)
	r.mu.Lock()
	acquire()
	r.mu.Unlock()
	r.tidy()
}

func (r *request) tidy() {
	if r.state.Load()&(tracked|ended) != tracked|ended {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unwatch != nil {
		r.unwatch()
	}
	if r.remoteID != 0 {
		r.requester.bus.remote.forget(r.remoteID)
	}
	if r.debt != nil && r.handler.owner.Detach(&r.debt.link) {
		r.handler.owner.EndErrand(core.Debt)
	}
	r.settledScope()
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
