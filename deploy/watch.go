package deploy

import (
	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Watch runs ended as a task of ctx once d has ended, with the result of d.Err, even if that is already so.
// The function may wait. The watch is over when stop is called or ctx's instance ends. Outside a verticle, use Done.
func Watch(ctx *context.Context, d *Deployment, ended func(error)) (stop func()) {
	if ctx == nil || d == nil || ended == nil {
		panic("deploy: Watch needs a context, a deployment and a function")
	}
	w := &watcher{owner: (*core.Context)(ctx), deployment: d, ended: ended}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case !w.owner.Attach(&w.owned, w, core.Cancel):
	case d.announced:
		w.tell(d.err)
	default:
		d.watchers.Push(&w.link, w)
	}
	return w.stop
}

type watcher struct {
	owner      *core.Context
	deployment *Deployment
	ended      func(error)
	link       container.Link[*watcher] // guarded by the deployment's mutex
	owned      container.Link[core.Resource]
}

func (w *watcher) tell(err error) {
	w.owner.Enqueue(func() {
		if w.owner.Detach(&w.owned) {
			w.ended(err)
		}
	})
}

func (w *watcher) stop() {
	w.deployment.mu.Lock()
	defer w.deployment.mu.Unlock()
	w.deployment.watchers.Remove(&w.link)
	w.owner.Detach(&w.owned)
}

func (w *watcher) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Cancel {
		w.stop()
	}
}
