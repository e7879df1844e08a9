package context

import (
	std "context"
	"fmt"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/timer"
)

// Timer is a call that After or Every has scheduled. It ends with its context.
type Timer struct {
	owner  *core.Context
	fn     func()
	period time.Duration // zero for After
	entry  timer.Entry
	link   container.Link[core.Resource]

	// Stop and the task that calls fn both take live under mu, so for After exactly one of them wins.
	mu             sync.Mutex
	live           bool
	afterDrain     bool   // it was set once the drain had ended, as in Stop; written before the first tick
	drainTicks     uint32 // since the instance began to stop
	calling        bool   // a call is queued or unfinished
	due, calledFor timer.Instant
}

// After runs fn as a task once d has passed, never earlier. Timers fire in the order that they are due.
func (c *Context) After(d time.Duration, fn func()) *Timer {
	return c.startTimer(max(d, 0), 0, fn)
}

// Every runs fn as a task once per period, at a fixed rate, until the timer is stopped or the instance
// stops. During the drain it ticks only while a task awaits a promise or a request is kept, so that a batch is still flushed.
// One that is set in a verticle's Stop ticks until Stop returns.
// It skips the ticks that fall due while its last call is unfinished.
// Every panics if the period is not positive.
func (c *Context) Every(period time.Duration, fn func()) *Timer {
	if period <= 0 {
		panic(fmt.Sprintf("vertigo: the period of Every must be positive, not %v", period))
	}
	return c.startTimer(period, period, fn)
}

func (c *Context) startTimer(delay, period time.Duration, fn func()) *Timer {
	if fn == nil {
		panic("vertigo: the timer's function is nil")
	}
	t := &Timer{owner: c.inner(), fn: fn, period: period}
	t.mu.Lock()
	defer t.mu.Unlock()
	if period > 0 && !t.owner.Attach(&t.link, (*timerEvents)(t), core.EndTicks|core.Cancel) {
		t.afterDrain = true
		if !t.owner.Attach(&t.link, (*timerEvents)(t), core.Cancel) {
			return t
		}
	}
	t.due = t.owner.Runtime().Now().Add(delay)
	t.setLive(t.owner.Timers().Set(&t.entry, t.due, (*timerEvents)(t)))
	return t
}

// setLive returns live. The caller holds mu.
func (t *Timer) setLive(live bool) bool {
	if metrics := telemetry.MetricsOf(t.owner.Runtime()); metrics != nil && live != t.live {
		metrics.TimerLive(live)
	}
	t.live = live
	return live
}

// Stop cancels the timer and reports whether it was live. For After, either Stop returns true or the
// function runs, never both. It may be called from any goroutine, and from the function itself.
func (t *Timer) Stop() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.live {
		return false
	}
	t.setLive(false)
	t.owner.Timers().Clear(&t.entry)
	if t.period > 0 {
		t.owner.Detach(&t.link)
	}
	return true
}

// timerEvents keeps the runtime's callbacks out of Timer's methods.
type timerEvents Timer

func (t *timerEvents) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.EndTicks || phase == core.Cancel {
		(*Timer)(t).Stop()
	}
}

func (t *timerEvents) OnTimer(closed error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !(*Timer)(t).setLive(t.live && closed == nil) {
		return
	}
	if !t.calling {
		t.calling, t.calledFor = true, t.due
		t.owner.Enqueue(t.call)
	}
	if t.period > 0 {
		late := time.Duration(t.owner.Runtime().Now() - t.due)
		t.due = t.due.Add(late - late%t.period).Add(t.period)
		t.owner.Timers().Set(&t.entry, t.due, t) // it fails only after Cancel, which stops the timer
	}
}

func (t *timerEvents) call() {
	t.mu.Lock()
	live := t.live && !t.owner.Reached(core.Cancel)
	(*Timer)(t).setLive(live && t.period > 0)
	due := t.calledFor
	t.mu.Unlock()
	if !live {
		return
	}
	if rt := t.owner.Runtime(); telemetry.MetricsOf(rt) != nil {
		telemetry.MetricsOf(rt).TimerFired(time.Duration(rt.Now() - due))
	}
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.calling = false
	}()
	if t.period == 0 || t.afterDrain || !t.owner.Reached(core.EndIntake) || t.neededInDrain() {
		t.owner.RunTimerCall(t, t.fn)
	}
}

// neededInDrain is called by the timer's task, which owns drainTicks.
func (t *timerEvents) neededInDrain() bool {
	t.drainTicks++
	return t.owner.NeedsTicks(time.Duration(t.drainTicks) <= 2+t.owner.DrainWait()/t.period)
}

func (t *timerEvents) String() string { return "the timer's call " + core.FuncName(t.fn) }

// Sleep waits for d, or until ctx ends. In a task it suspends only that task, and also ends with the
// task's context; anywhere else it blocks the goroutine.
func Sleep(ctx std.Context, d time.Duration) error {
	if ctx == nil {
		return core.ErrNilContext
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return core.Sleep(ctx, d)
}
