package core

import (
	"context"

	"github.com/vertigo/vertigo/internal/executor"
)

// host is a context as an executor.Host.
type host Context

// ContextOf returns the context that owner is part of, or nil for nil.
func ContextOf(owner *executor.Owner) *Context {
	if owner == nil {
		return nil
	}
	return (*Context)(owner.Host().(*host))
}

func (h *host) Panicked(value any, supervised bool, settle func(error)) {
	c, err := (*Context)(h), newPanicError(value)
	if supervised && !isHarmless(err) {
		c.Fail(err, func() { settle(err) })
		return
	}
	defer settle(err)
	c.Report(err)
}

func (h *host) Fork(traits executor.Traits) (*executor.Mailbox, *executor.Latch) {
	workers := h.group.Workers
	if traits&executor.Turn != 0 && !h.rt.WorkersChosen && workers == h.rt.Scheduler.Workers() {
		workers = h.rt.Scheduler.TurnWorkers()
	}
	return workers.NewMailbox(), (*Context)(h).BeginWork()
}

func (h *host) AfterDone(ctx context.Context, fn func()) (stop func() bool) {
	return h.rt.AfterDone(ctx, fn)
}

func (h *host) Suspending(f *executor.Fiber) {
	if f.IsTimerCall {
		(*Context)(h).countTimerCall(f)
	}
	(*Context)(h).endParallelTask(f)
}
