package core

import (
	"context"
	"fmt"
	"slices"
)

// Closing reports whether Close has been called.
func (rt *Runtime) Closing() bool { return rt.closing.Load() }

// Close stops the runtime. Called from the runtime's own tasks or work, it only begins.
func (rt *Runtime) Close(ctx context.Context) error {
	inside := rt.IsCaller()

	rt.mu.Lock()
	first := !rt.closing.Swap(true)
	rt.mu.Unlock()

	wait := ctx
	if first {
		order := NewOrder(ctx)
		if !inside {
			defer order.ExpireWith(ctx)()
		}
		wait = context.Background() // the order bounds it
		rt.start(nil, Lifecycle, func() {
			defer rt.closed.Done()
			defer order.Release()
			rt.windDown(order)
			if rt.closeErr = order.Err(); rt.closeErr != nil && inside {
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

func (rt *Runtime) windDown(order *Order) {
	rt.pauses.close()
	contexts := rt.Contexts()
	for _, c := range contexts {
		c.Wind(EndIntake, nil)
	}
	for _, c := range contexts {
		c.joinIntake(order)
	}
	rt.wind(Flush, order)
	rt.wind(Children, order)

	rt.mu.Lock()
	rt.sealed = true
	rt.mu.Unlock()
	for _, c := range slices.Backward(rt.Contexts()) {
		if c.supervisor == nil {
			c.closeOutside(order)
		}
	}
	rt.wind(Release, order)
	rt.agenda.close()
	rt.Scheduler.Close()
	if rt.goroutines.Wait(order.Last) != nil && order.Err() == nil {
		order.Record("work on a loop or a worker pool")
	}
}

func (rt *Runtime) wind(phase Phase, order *Order) {
	rt.mu.Lock()
	resources := slices.Clone(rt.resources)
	rt.released = phase == Release
	rt.mu.Unlock()
	for _, r := range slices.Backward(resources) {
		r.Wind(phase, order)
	}
}

// closeOutside stops a context that belongs to no deployment.
func (c *Context) closeOutside(order *Order) {
	defer c.rt.AfterDone(order.Context, c.Cancel)()
	var closed Signal
	c.Control(func() {
		defer closed.Fire()
		Bind(context.Background())
		c.Drain(order)
		c.Withdraw(order)
		c.Dispose(order)
	})
	if closed.Wait(order.Last) != nil {
		c.Cancel()
		if order.Err() == nil { // else it shares a loop with what is already named
			order.Stuck(c, "a task")
		}
	}
}
