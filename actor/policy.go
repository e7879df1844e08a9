package actor

import (
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/instance"
)

// restartPauses has no jitter, because Restart states the schedule and the test kit replays it.
var restartPauses = backoff.Policy{First: 10 * time.Millisecond, Longest: 30 * time.Second}

// Policy says what becomes of an instance after a panic, or a failure of its background work, has been
// reported. The zero value is Resume.
type Policy instance.Policy

// Resume carries on with the next task and the same state. It is the default.
func Resume() Policy { return Policy{} }

// Restart replaces the instance with a fresh one, which has the same PID and mailbox and a new context.
// The old one's waits are cancelled and its close hooks run, but not its Stop. Its backlogs pass, in order,
// to the new consumers of the same addresses; the message that caused the panic is a dead letter.
//
// The pause before a restart is 10 ms, doubled for each earlier restart within the window, up to 30 s.
// A failure after max restarts within the window stops the instance.
func Restart(max int, within time.Duration) Policy {
	return Policy(instance.NewPolicy(instance.Restart, max, within))
}

// Stop ends the instance without handling what it holds: requests fail and other messages are dead
// letters. Its Stop method and close hooks run. A deployment ends with its last instance.
func Stop() Policy { return Policy(instance.NewPolicy(instance.Stop, 0, 0)) }

// Escalate is Stop, and the parent instance then fails with the same error, under its own policy.
func Escalate() Policy { return Policy(instance.NewPolicy(instance.Escalate, 0, 0)) }

// history is the times of an instance's restarts within its policy's window, oldest first.
type history []time.Time

// decide gives the verdict on a failure that happens now.
func (h *history) decide(p instance.Policy, now time.Time) (restarts bool, backOff time.Duration) {
	maxRestarts, within := p.Limit()
	*h = slices.DeleteFunc(*h, func(t time.Time) bool { return now.Sub(t) >= within })
	if p.Directive() != instance.Restart || len(*h) >= maxRestarts {
		return false, 0
	}
	*h = append(*h, now)
	return true, restartPauses.Pause(len(*h))
}
