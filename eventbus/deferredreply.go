package eventbus

import (
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/stopping"
)

// deferredReply is a request that its consumer has kept to answer later. It fails when that instance ends.
type deferredReply struct {
	request *request
	named   pending.Link
	link    container.Link[core.Resource]
}

func (r *request) deferReply() {
	attached := false
	r.track(func() {
		r.deferred = &deferredReply{request: r}
		if attached = r.handler.owner.Attach(&r.deferred.link, r.deferred, core.Cancel); attached {
			r.handler.owner.BeginPending(pending.Reply, &r.deferred.named, r.deferred)
		}
	})
	if !attached {
		r.deferred.OnPhase(core.Cancel, nil)
	}
}

func (d *deferredReply) String() string { return "the reply to " + d.request.String() }

func (d *deferredReply) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Cancel {
		d.request.fail(&Error{Address: d.request.requester.address, Delivered: true, Err: errConsumerGone})
	}
}
