package ha

import (
	"context"
	"slices"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
)

const rollbackPoll = 20 * time.Millisecond

// fence cancels whatever still runs under the lease when that is about to run out, unless held ends first.
// The context that it returns ends then too. So a stop may drain for as long as the lease is being renewed.
func (h *holding) fence(held context.Context) context.Context {
	fenced, cancel := context.WithCancel(held)
	h.group.spawn(func() {
		defer cancel()
		for left := h.until(cancelAfter); left > 0; left = h.until(cancelAfter) {
			if core.Sleep(held, min(left, h.group.beat)) != nil {
				return
			}
		}
		h.lose(errLeaseLost)
		h.cancelInstances()
	})
	return fenced
}

// cancelInstances goes to the instances themselves, because Undeploy does not hasten a stop that the
// runtime's Close or a failed Start has begun. That stop is cut short as a whole: a Stop has no other
// deadline, and must not run beside the next holder.
func (h *holding) cancelInstances() {
	now, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	order := core.NewOrder(now) // it has expired, and so releases its own timers
	for _, c := range h.instances() {
		if instance, ok := c.Supervisor().(core.Instance); ok {
			instance.Stop(order)
		}
	}
}

// instances returns the contexts that run under the lease, children included.
func (h *holding) instances() []*core.Context {
	return slices.DeleteFunc(h.group.rt.Contexts(), func(c *core.Context) bool { return Token((*vertigo.Context)(c)) != h.token })
}

// awaitRollback keeps the lease while an interrupted Start is rolled back, which deploy does not wait for.
func (h *holding) awaitRollback(fenced context.Context) {
	limit, cancel := context.WithTimeout(fenced, core.StopTimeout)
	defer cancel()
	for len(h.instances()) > 0 {
		if core.Sleep(limit, rollbackPoll) != nil {
			return
		}
	}
}
