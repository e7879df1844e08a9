package core

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/timer"
)

type sleep struct {
	woken  executor.Signal
	entry  timer.Entry
	closed error // written before woken fires
}

func (s *sleep) OnTimer(closed error) {
	s.closed = closed
	s.woken.Fire()
}

// Sleep waits for d, as Signal.Wait does. Even a sleep of no time lets other tasks run.
func Sleep(ctx context.Context, d time.Duration) error {
	s := new(sleep)
	f := executor.Current()
	if f == nil {
		defer time.AfterFunc(d, s.woken.Fire).Stop()
		return s.woken.Wait(ctx)
	}
	c := ContextOf(f.Owner())
	timers := c.Timeouts()
	if f.WaitContext() != nil { // the task outlasts its context's cancellation
		timers = &c.rt.timers
	}
	if !timers.Set(&s.entry, c.rt.Now().Add(max(d, 0)), s) {
		return ErrClosed
	}
	defer timers.Clear(&s.entry)
	defer executor.MarkWait(executor.ForTime).UnmarkWait()
	if err := s.woken.Wait(ctx); err != nil {
		return err
	}
	return s.closed
}

// Pause waits, on behalf of the runtime itself, for d, or until over fires or the runtime begins to close.
func (rt *Runtime) Pause(d time.Duration, over *executor.Signal) {
	var entry timer.Entry
	if rt.pauses.Set(&entry, rt.Now().Add(d), over) {
		defer rt.pauses.Clear(&entry)
		over.WaitRegardless()
	}
}

// WaitBriefly gives cancelled work a moment to finish, even if the calling task's context has ended.
func WaitBriefly(work *executor.Latch) {
	limit, cancel := context.WithTimeout(context.Background(), stopping.Grace)
	defer cancel()
	if f := executor.Current(); f != nil {
		defer f.SetWaitContext(f.WaitContext())
		f.SetWaitContext(limit)
	}
	_ = work.Wait(limit) // the caller goes on either way
}
