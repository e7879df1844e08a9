package executor

// fork runs an overlapping task from a mailbox of its own, where it can be suspended like any other.
func (o *Owner) fork(t Task) {
	box, work := o.host.Fork(t.port.traits)
	port := &Port{box: box, owner: o, handler: forkHandler{t.port.handler, t.port, work}, traits: t.port.traits & Message}
	port.Send(t.body, t.meta)
}

type forkHandler struct {
	Handler
	origin *Port
	work   *Latch
}

func (h forkHandler) Run(body, meta any) {
	// Owner.suspended belongs to another mailbox, so this task watches its context itself.
	f := Current()
	f.waitContext, f.finished = f.owner.ctx, h.work
	if h.origin.hold.Load() != 0 { // the instance crashed while this waited for a slot
		h.origin.Send(body, meta)
		return
	}
	h.Handler.Run(body, meta)
}
