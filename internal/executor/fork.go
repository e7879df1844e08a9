package executor

// fork runs an overlapping task on a lane of its own, where it can be suspended like any other.
func (o *Owner) fork(t Task) {
	lane, work := o.host.Fork()
	forked := &struct {
		port Port
		box  Mailbox
	}{}
	forked.port.box, forked.port.lane = &forked.box, lane
	forked.port.owner, forked.port.handler = o, forkHandler{t.port.handler, t.port, work}
	forked.port.traits = t.port.traits & Message
	forked.port.Send(t.body, t.meta)
}

type forkHandler struct {
	Handler
	origin *Port
	work   *Latch
}

func (h forkHandler) Run(body, meta any) {
	// Owner.suspended belongs to another lane, so this task watches its context itself.
	f := Current()
	f.waitContext, f.finished = f.owner.ctx, h.work
	if h.origin.hold.Load() != 0 { // the instance crashed while this waited for a slot
		h.origin.Send(body, meta)
		return
	}
	h.Handler.Run(body, meta)
}
