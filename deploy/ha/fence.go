package ha

import (
	"context"
	"slices"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/stopping"
)

const rollbackPoll = 20 * time.Millisecond

// until returns the time left until so many intervals after the last renewal.
func (l *lease) until(intervals int) time.Duration {
	if l.superseded.Err() != nil {
		return 0 // there is no time left to drain
	}
	return time.Until(l.renewed.Load().Add(time.Duration(intervals) * l.group.interval))
}

// extend notes a renewal. Writes to the record and to the member key may be acknowledged in either order.
func (l *lease) extend(sent time.Time) {
	for last := l.renewed.Load(); sent.After(*last) && !l.renewed.CompareAndSwap(last, &sent); {
		last = l.renewed.Load()
	}
}

// fence gives up the lease when it has gone unrenewed, and cancels whatever still runs under it when it is about to
// run out, unless held ends first. The context that it returns ends then too. So a stop may drain for as long as
// the lease is being renewed.
func (l *lease) fence(held context.Context) context.Context {
	fenced, cancel := context.WithCancel(held)
	l.group.spawn(func() {
		defer cancel()
		for _, intervals := range []int{stopAfter, cancelAfter} {
			for left := l.until(intervals); left > 0; left = l.until(intervals) {
				select {
				case <-held.Done():
					return
				case <-l.superseded.Done():
				case <-time.After(left):
				}
			}
			l.lose(errLeaseLost)
		}
		l.cancelInstances()
	})
	return fenced
}

// cancelInstances goes to the instances themselves, because Undeploy does not hasten a stop that the
// runtime's Close or a failed Start has begun. That stop is cut short as a whole: a Stop has no other
// deadline, and must not run beside the next holder.
func (l *lease) cancelInstances() {
	l.cancelled.Store(true)
	now, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	req := stopping.NewRequest(now) // it has expired, and so releases its own timers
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
	limit, cancel := context.WithTimeout(fenced, stopping.Timeout)
	defer cancel()
	for len(l.instances()) > 0 {
		if core.Sleep(limit, rollbackPoll) != nil {
			return
		}
	}
}
