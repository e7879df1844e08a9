package core

import (
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// DeadLetter has the fields of eventbus.DeadLetter.
type DeadLetter struct {
	Address string
	Body    any
	Reply   bool
	Reason  error
}

// DeadLetters counts the messages that nobody handled and no sender was told of.
type DeadLetters struct {
	Log   stats.IncidentLog
	Hooks container.Hooks[func(DeadLetter)]

	rt         *Runtime
	quietUntil atomic.Int64 // an Instant
}

// Add counts a dead letter and gives it to the hooks. With none, it logs at most one a second.
func (d *DeadLetters) Add(letter DeadLetter) {
	total := d.Log.Add(stats.NewIncident(letter.Address, letter.Reason))
	hooks := d.Hooks.List()
	f := executor.Current()
	for _, hook := range hooks {
		if f != nil && f.IsControl() && f.WaitContext() != nil {
			_ = ContextOf(f.Owner()).Call(func() error { (*hook)(letter); return nil }) // Call reports a panic
			continue
		}
		Guard(func() { (*hook)(letter) }, func(panicked error) {
			if panicked != nil {
				d.rt.root.Report(panicked)
			}
		})
	}
	if len(hooks) > 0 {
		return
	}
	now, quietUntil := d.rt.Now(), d.quietUntil.Load()
	if int64(now) >= quietUntil && d.quietUntil.CompareAndSwap(quietUntil, int64(now.Add(time.Second))) {
		d.rt.Logger.Warn("dead letter", "address", letter.Address, "reason", letter.Reason, "total", total)
	}
}
