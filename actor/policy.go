package actor

import (
	"fmt"
	"slices"
	"time"
)

const (
	firstBackOff = 10 * time.Millisecond
	maxBackOff   = 30 * time.Second
)

// Policy says what becomes of an instance after a panic, or a failure of its background work, has been
// reported. The zero value is Resume.
type Policy struct {
	directive directive
	max       int
	within    time.Duration
}

type directive uint8

const (
	resume directive = iota
	restart
	stop
	escalate
)

// Resume carries on with the next task and the same state. It is the default.
func Resume() Policy { return Policy{} }

// Restart replaces the instance with a fresh one, which has the same PID and mailbox and a new context.
// The old one's waits are cancelled and its close hooks run, but not its Stop. Its backlogs pass, in order,
// to the new consumers of the same addresses; the message that caused the panic is a dead letter.
//
// The pause before a restart is 10 ms, doubled for each earlier restart within the window, up to 30 s.
// A failure after max restarts within the window stops the instance.
func Restart(max int, within time.Duration) Policy { return Policy{restart, max, within} }

// Stop ends the instance without handling what it holds: requests fail and other messages are dead
// letters. Its Stop method and close hooks run. A deployment ends with its last instance.
func Stop() Policy { return Policy{directive: stop} }

// Escalate is Stop, and the parent instance then fails with the same error, under its own policy.
func Escalate() Policy { return Policy{directive: escalate} }

func (p Policy) check() error {
	switch {
	case p.directive != restart:
		return nil
	case p.max < 1:
		return fmt.Errorf("the limit of Restart must be at least 1, not %d", p.max)
	case p.within <= 0:
		return fmt.Errorf("the window of Restart must be positive, not %v", p.within)
	}
	return nil
}

// history is the times of an instance's restarts within its policy's window, oldest first.
type history []time.Time

// decide decides on a failure that happens now.
func (h *history) decide(p Policy, now time.Time) (restarts bool, backOff time.Duration) {
	*h = slices.DeleteFunc(*h, func(t time.Time) bool { return now.Sub(t) >= p.within })
	if p.directive != restart || len(*h) >= p.max {
		return false, 0
	}
	backOff = min(firstBackOff<<min(len(*h), 16), maxBackOff)
	*h = append(*h, now)
	return true, backOff
}
