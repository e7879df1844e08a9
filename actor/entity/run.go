package entity

import (
	"cmp"
	std "context"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/shed"
	"github.com/vertigo/vertigo/internal/store/records"
)

// turns is a host as the handler of its port. Each task is the call at the head of one entity's queue.
type turns host

func (ts *turns) Run(body, _ any) {
	h, c := (*host)(ts), body.(*call)
	if !h.runs() {
		h.putBack(c)
		return
	}
	if !h.admit(c) {
		return
	}
	t := &c.turn
	t.call, t.host, t.entity, t.began = c, h, c.entity, h.kind.rt.Now()
	err := t.entity.state.run(t)
	if err != nil {
		t.tryMethodsOf(err)
	}
	t.finish(err)
}

// Failed ends a turn that panicked.
func (ts *turns) Failed(body, _ any, err error) {
	h, t := (*host)(ts), &body.(*call).turn
	if t.state.Load()&returned != 0 { // it was a listener, called as the reply left
		return
	}
	defer t.finish(err)
	// The policy is applied only after this. By then another thread could have begun the key's next turn in the life that ends.
	instance := h.ctx.Supervisor()
	if h.isParallel() && instance != nil && !instance.Resumes() {
		h.OnPhase(core.Crash, nil)
	}
}

func (ts *turns) String() string { return fmt.Sprintf("a turn of kind %q", ts.kind.name) }

// findHandler returns the handler of a call that is to have its turn now.
func (t *turn) findHandler() (*handler, error) {
	c, h := t.call, t.host
	found := h.handlers[c.to.method]
	if found == nil {
		return nil, fmt.Errorf("%w: the host has no method %q", eventbus.ErrNoHandlers, c.to.method)
	}
	if c.op != opRequest {
		return found, nil
	}
	if c.headers != nil && !found.view && c.headers.Get(packet.ViewOnlyHeader) != "" {
		return nil, packet.ErrNotView
	}
	if h.backlog() <= 1 {
		h.overload.Clear()
	} else if !h.overload.Admits(t.work()) {
		return nil, errTooLate
	}
	return found, nil
}

func (t *turn) work() shed.Work {
	return shed.Work{Queued: t.call.asked, Began: t.began, Deadline: t.call.race.Deadline}
}

// handle decodes the body and calls the handler, and returns the state that the handler leaves.
func (t *turn) handle(h *handler, state any) (any, error) {
	f := executor.Current()
	f.Watcher = t
	defer func() { f.Watcher, f.Trace = nil, nil }()
	return h.run(t, state)
}

// begin is called just before the handler. From then on the call counts as delivered.
func (t *turn) begin(h *handler) error {
	if !t.call.race.Begin() {
		return errSenderGone
	}
	if kit := t.host.kind.rt.TestScheduler; kit != nil {
		if err := kit.EntityTurn(t.call.traceName(), t.call.body.traceBody()); err != nil {
			return err
		}
	}
	t.handler = h
	if t.host.ctx.Group().Kind != core.EventLoop {
		t.BeforeWait()
	}
	return nil
}

// checkDelete reports whether the turn has called Delete. It fails if that would drop a state that was set afterwards.
func (t *turn) checkDelete(state any) (deleted bool, err error) {
	t.mu.Lock()
	deleted = t.effects != nil && t.effects.deleted
	var before string
	if deleted {
		before = t.effects.deletedState
	}
	t.mu.Unlock()
	if deleted && !t.host.state.isZero(state) && t.host.state.snapshot(state) != before {
		return true, errSetAfterDelete
	}
	return deleted, nil
}

// enter fills in the turn's context, and returns that in its caller's trace.
func (t *turn) enter(x *turnContext) std.Context {
	c := t.call
	x.turn, x.host, x.to, x.key, x.began = t, t.host, c.to, c.key, t.began
	t.context = x
	if c.headers == nil && t.host.kind.tracer == nil {
		return x
	}
	return t.beginTrace(x)
}

// changedInView reports a view that has changed its state.
func (t *turn) changedInView() error {
	err := fmt.Errorf("entity: the view %q changed the state of %.200q; serve it with Handle", t.call.to.address, t.call.key)
	t.host.ctx.Report(err)
	return err
}

// finish ends the turn, and lets the key's next one begin.
func (t *turn) finish(err error) {
	t.err = t.close(err)
	h, ticket := t.host, t.call.ticket // read now, since the requester may recycle the call
	defer h.leaveGate(ticket)
	t.entity.state.finish(t)
}

// afterOutcome does what follows a turn's commit, or its failure with err, before the reply leaves.
func (t *turn) afterOutcome(err error) {
	if t.call.op == opRequest && t.handler != nil {
		t.host.overload.Ended(t.work(), t.host.kind.rt)
	}
	t.endMeasure(cmp.Or(err, t.err))
	if err != nil || t.err != nil {
		return
	}
	x := t.changes
	if x == nil {
		return
	}
	if r := x.stored.Resolved; r != nil && records.SenderOf(r.Item) != "" {
		s := t.call.shard
		s.updateDeliveries(func() { s.deliveries.Resolved(t.call.key, r.Item) })
	}
	for _, c := range x.sends {
		c.afterSendCommitted()
	}
	for _, fn := range x.then {
		fn()
	}
	ctx := t.host.ctx.Public()
	if t.span != nil {
		ctx = trace.ContextWithSpan(ctx, t.span)
	}
	for _, fn := range x.afterCommit {
		t.host.followUp(followUp{host: t.host, fn: fn, ctx: ctx, address: t.call.to.address, key: t.entity.key})
	}
}
