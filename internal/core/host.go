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

func (h *host) Fork() (*executor.Mailbox, *executor.Latch) {
	return h.group.Workers.NewMailbox(), (*Context)(h).BeginWork()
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
