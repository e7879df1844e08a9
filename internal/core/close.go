package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Closing reports whether Close has been called.
func (rt *Runtime) Closing() bool { return rt.closing.Load() }

// Closed reports whether Close has run its course.
func (rt *Runtime) Closed() bool { return rt.ended.Load() }

// Close stops the runtime. Called from the runtime's own tasks or work, it only begins.
func (rt *Runtime) Close(ctx context.Context) error {
	inside := rt.IsCaller()

	rt.mu.Lock()
	first := !rt.closing.Swap(true)
	rt.mu.Unlock()

	wait := ctx
	if first {
		req := stopping.NewRequest(ctx)
		if !inside {
			defer req.ExpireWith(ctx)()
		}
		wait = context.Background() // the request bounds it
		rt.start(nil, Lifecycle, &rt.closed, func() {
			defer req.Release()
			rt.shutdown(req)
			rt.ended.Store(true)
			if rt.closeErr = req.Err(); rt.closeErr != nil && inside {
				rt.Logger.Error("the runtime did not close cleanly", "error", rt.closeErr)
			}
		})
	}
	if inside {
		return nil
	}
	if err := rt.closed.Wait(wait); err != nil {
		return fmt.Errorf("vertigo: the runtime is still closing: %w", err)
	}
	return rt.closeErr
}

func (rt *Runtime) shutdown(req *stopping.Request) {
	rt.pauses.Close(ErrClosed)
	contexts := rt.Contexts()
	for _, c := range contexts {
		c.EnterPhase(EndIntake, nil)
	}
	step, end := req.Step(true)
	for _, c := range contexts {
		c.joinIntake(step)
		if c.supervisor == nil && c.has(isCleanUp) {
			req.Share()
		}
	}
	end()
	rt.enterPhase(Flush, req)
	rt.enterPhase(Children, req)

	rt.mu.Lock()
	rt.sealed = true
	rt.mu.Unlock()
	for _, c := range slices.Backward(rt.Contexts()) {
		if c.supervisor == nil {
			c.closeOutside(req)
		}
	}
	rt.enterPhase(Release, req)
	rt.timers.Close(ErrClosed)
	rt.Scheduler.Close()
	if rt.goroutines.Wait(req.GraceContext) != nil && req.Err() == nil {
		req.Record("work on a loop or a worker pool")
	}
}

func (rt *Runtime) enterPhase(phase Phase, req *stopping.Request) {
	rt.mu.Lock()
	resources := slices.Clone(rt.resources)
	rt.released = phase == Release
	rt.mu.Unlock()
	for _, r := range slices.Backward(resources) {
		r.OnPhase(phase, req)
	}
}

// closeOutside stops a context that belongs to no deployment.
func (c *Context) closeOutside(req *stopping.Request) {
	defer c.rt.AfterDone(req.Context, c.Cancel)()
	var closed executor.Signal
	c.Control(func() {
		defer closed.Fire()
		executor.Current().SetWaitContext(context.Background())
		c.Drain(req, false)
		c.Withdraw(req, false)
		c.Dispose(req)
	})
	if closed.Wait(req.GraceContext) != nil {
		c.Cancel()
		if req.Err() == nil { // else it shares a loop with what is already named
			req.Stuck(c, "a task")
		}
	}
}
