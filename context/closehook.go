package context

import (
	std "context"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// OnClose adds a clean-up, and returns the function that removes it. Hooks run newest first, as tasks,
// after Stop, a failed Start or a crash. A hook may send and wait with the context that it is given,
// which ends by the stop's deadline. Its error is logged.
// On a closed context, OnClose runs the hook itself.
func (c *Context) OnClose(hook func(std.Context) error) (remove func()) {
	if hook == nil {
		panic("vertigo: the close hook is nil")
	}
	h := &closeHook{owner: c.inner(), hook: hook}
	if h.owner.Attach(&h.link, h, core.Release) {
		return func() { h.owner.Detach(&h.link) }
	}
	limit, cancel := std.WithTimeout(std.Background(), stopping.Timeout)
	defer cancel()
	h.owner.Runtime().GuardHook(func() { h.run(h.owner.Detached(limit)) }, func(panicked error) {
		if panicked != nil {
			h.owner.Report(panicked)
		}
	})
	return func() {}
}

type closeHook struct {
	owner *core.Context
	hook  func(std.Context) error
	link  container.Link[core.Resource]
}

func (h *closeHook) IsCleanUp() {}

func (h *closeHook) OnPhase(phase core.Phase, req *stopping.Request) {
	if phase != core.Release || !h.owner.Detach(&h.link) {
		return
	}
	_ = h.owner.CallInStop(req, "a close hook", func(ctx std.Context) error { // it has reported a panic
		h.run(ctx)
		return nil
	})
}

func (h *closeHook) run(ctx std.Context) {
	if err := h.hook(ctx); err != nil {
		h.owner.Logger().Error("a close hook failed", "error", err)
	}
}
