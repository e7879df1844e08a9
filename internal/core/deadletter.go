package core

import (
	"golang.org/x/time/rate"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/reentry"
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

	rt      *Runtime
	logging rate.Sometimes
}

// maxHookDepth bounds the dead letters that hooks make as they deal with others.
const maxHookDepth = 4

var inHooks = reentry.NewGuard[string]()

// Add counts a dead letter and gives it to the hooks. If none takes it, it logs at most one a second.
func (d *DeadLetters) Add(letter DeadLetter) {
	total := d.Log.Add(stats.NewIncident(letter.Address, letter.Reason))
	if hooks := d.Hooks.List(); len(hooks) > 0 && d.callHooks(hooks, letter) {
		return
	}
	due := false // noted, because the log's handler may make a dead letter and Do holds a lock
	d.logging.Do(func() { due = true })
	if due {
		d.rt.Logger.Warn("dead letter", "address", letter.Address, "reason", letter.Reason, "total", total)
	}
}

// callHooks reports false for a letter that a hook has made while it deals with one of the same address.
func (d *DeadLetters) callHooks(hooks []*func(DeadLetter), letter DeadLetter) bool {
	depth, same := inHooks.Enter(letter.Address)
	defer inHooks.Leave()
	if same > 0 || depth >= maxHookDepth {
		return false
	}
	f := executor.Current()
	for _, hook := range hooks {
		if f != nil && f.IsControl() && f.WaitContext() != nil {
			_ = ContextOf(f.Owner()).Call(func() error { (*hook)(letter); return nil }) // Call reports a panic
			continue
		}
		Isolate(func() { (*hook)(letter) }, func(panicked error) {
			if panicked != nil {
				d.rt.root.Report(panicked)
			}
		})
	}
	return true
}
