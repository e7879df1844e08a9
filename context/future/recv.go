package future

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var recvRole = executor.NewRole("recv")

// Recv receives from ch, waiting until it can or ctx ends; ok is false once ch is closed and empty.
// In a task it suspends only that task; anywhere else it blocks the goroutine.
// When it returns an error, it has taken nothing from ch.
func Recv[T any](ctx std.Context, ch <-chan T) (v T, ok bool, err error) {
	switch {
	case ctx == nil:
		return v, false, core.ErrNilContext
	case ch == nil:
		return v, false, errors.New("future: the channel is nil")
	}
	executor.ConsumeBudget()
	if ctx.Err() != nil {
		return v, false, ctx.Err()
	}
	select {
	case v, ok = <-ch:
		return v, ok, nil
	default:
	}
	if executor.Current() != nil {
		return recvSuspended(ctx, ch)
	}
	select {
	case v, ok = <-ch:
		return v, ok, nil
	case <-ctx.Done():
		return v, false, ctx.Err()
	}
}

// recvSuspended has a goroutine receive for the task.
func recvSuspended[T any](ctx std.Context, ch <-chan T) (v T, ok bool, err error) {
	var (
		finished executor.Signal
		received bool
		giveUp   = make(chan struct{})
	)
	defer executor.MarkWait(executor.ForChannel).UnmarkWait()
	rt := core.Current().Runtime()
	rt.Go(recvRole, func() {
		defer finished.Fire()
		defer rt.Yield()
		select {
		case v, ok = <-ch:
			received = true
		case <-giveUp:
		}
	})
	if err := finished.Wait(ctx); err != nil {
		// The goroutine may be taking a value at this moment, and that value must not be lost.
		close(giveUp)
		finished.WaitRegardless()
		if !received {
			return v, false, err
		}
	}
	return v, ok, nil
}
