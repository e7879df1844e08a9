package core

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

type sleep struct {
	woken  Signal
	alarm  timer.Entry
	closed error // written before woken fires
}

func (s *sleep) OnTimer(closed error) {
	s.closed = closed
	s.woken.Fire()
}

// Sleep waits for d, as Signal.Wait does. Even a sleep of no time lets other tasks run.
func Sleep(ctx context.Context, d time.Duration) error {
	s := new(sleep)
	f := currentFiber(nil)
	if f == nil {
		defer time.AfterFunc(d, s.woken.Fire).Stop()
		return s.woken.Wait(ctx)
	}
	timers := f.owner.Timeouts()
	if f.waitContext != nil { // the task outlasts its context's cancellation
		timers = &f.owner.rt.timers
	}
	if !timers.Set(&s.alarm, f.owner.rt.Now().Add(max(d, 0)), s) {
		return ErrClosed
	}
	defer timers.Clear(&s.alarm)
	if err := f.await(ctx, &s.woken); err != nil {
		return err
	}
	return s.closed
}

// Pause waits, on behalf of the runtime itself, for d, or until over fires or the runtime begins to close.
func (rt *Runtime) Pause(d time.Duration, over *Signal) {
	var alarm timer.Entry
	if rt.pauses.Set(&alarm, rt.Now().Add(d), over) {
		defer rt.pauses.Clear(&alarm)
		over.WaitRegardless()
	}
}

// WaitBriefly gives cancelled work a moment to finish, even if the calling task's context has ended.
func WaitBriefly(work *Latch) {
	limit, cancel := context.WithTimeout(context.Background(), StopGrace)
	defer cancel()
	if f := currentFiber(nil); f != nil {
		defer func(bound context.Context) { f.waitContext = bound }(f.waitContext)
		f.waitContext = limit
	}
	_ = work.Wait(limit) // the caller goes on either way
}
