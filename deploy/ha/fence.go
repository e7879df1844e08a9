package ha

import (
	"context"
	"slices"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
)

const rollbackPoll = 20 * time.Millisecond

// fence cancels whatever still runs under the lease when that is about to run out, unless held ends first.
// The context that it returns ends then too. So a stop may drain for as long as the lease is being renewed.
func (l *lease) fence(held context.Context) context.Context {
	fenced, cancel := context.WithCancel(held)
	l.group.spawn(func() {
		defer cancel()
		for left := l.until(cancelAfter); left > 0; left = l.until(cancelAfter) {
			if core.Sleep(held, min(left, l.group.interval)) != nil {
				return
			}
		}
		l.lose(errLeaseLost)
		l.cancelInstances()
	})
	return fenced
}

// cancelInstances goes to the instances themselves, because Undeploy does not hasten a stop that the
// runtime's Close or a failed Start has begun. That stop is cut short as a whole: a Stop has no other
// deadline, and must not run beside the next holder.
func (l *lease) cancelInstances() {
	now, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	req := core.NewStopRequest(now) // it has expired, and so releases its own timers
	for _, c := range l.instances() {
		if in, ok := c.Supervisor().(instance.Instance); ok {
			in.Stop(req)
		}
	}
}

// instances returns the contexts that run under the lease, children included.
func (l *lease) instances() []*core.Context {
	return slices.DeleteFunc(l.group.rt.Contexts(), func(c *core.Context) bool { return Token((*vertigo.Context)(c)) != l.token })
}

// awaitRollback keeps the lease while an interrupted Start is rolled back, which deploy does not wait for.
func (l *lease) awaitRollback(fenced context.Context) {
	limit, cancel := context.WithTimeout(fenced, core.StopTimeout)
	defer cancel()
	for len(l.instances()) > 0 {
		if core.Sleep(limit, rollbackPoll) != nil {
			return
		}
	}
}
