package main

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

// ticket is the body of every message. Each copy that is outstanding must meet exactly one fate.
type ticket struct {
	sender, number int
	panics, waits  bool
	hasty          bool          // its timeout is meant to pass
	blocks         time.Duration // how long a blocker is to block
	outstanding    atomic.Int32
}

type fate int

const (
	handled fate = iota
	refused
	dead
)

// accounting counts the tickets, work and events of all rounds. Any goroutine may use it.
type accounting struct {
	issued atomic.Int64
	fates  [3]atomic.Int64
	panics atomic.Int64
	events eventCounts
	work   ledger
	stored stored
	owed   atomic.Int64 // replies that browsers have yet to get

	mu     sync.Mutex
	faults []error
}

func (b *accounting) issue(t *ticket, copies int32) *ticket {
	t.outstanding.Store(copies)
	b.issued.Add(int64(copies))
	return t
}

func (b *accounting) settle(t *ticket, how fate) {
	b.fates[how].Add(1)
	if t.outstanding.Add(-1) < 0 {
		b.fault(fmt.Errorf("message %d of sender %d met a fate too many", t.number, t.sender))
	}
}

// noteError settles a ticket that was refused to its sender. Any other will yet be handled or be a dead letter.
func (b *accounting) noteError(t *ticket, err error) {
	if errors.Is(err, eventbus.ErrTimeout) && !t.hasty {
		b.fault(fmt.Errorf("a call was left to time out: %w", err))
	}
	if failure, ok := errors.AsType[*eventbus.Error](err); ok && !failure.Delivered {
		b.settle(t, refused)
	} else if !ok && err != nil {
		b.fault(fmt.Errorf("the bus returned an error that is not its own: %w", err))
	}
}

// noteDeadLetter leaves out those that a handler has seen: a late reply, and the message that caused a panic.
func (b *accounting) noteDeadLetter(letter eventbus.DeadLetter) {
	t, counted := letter.Body.(*ticket)
	if _, panicked := errors.AsType[*vertigo.PanicError](letter.Reason); counted && !letter.Reply && !panicked {
		b.settle(t, dead)
	}
}

var errPlanned = errors.New("a planned panic")

func (b *accounting) notePanic(err error) {
	b.panics.Add(1)
	if !errors.Is(err, errPlanned) {
		b.fault(err)
	}
}

func (b *accounting) fault(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil && len(b.faults) < 10 {
		b.faults = append(b.faults, err)
	}
}

// balance is called when nothing runs.
func (b *accounting) balance() error {
	b.work.close(b)
	if open := b.issued.Load() - b.fates[handled].Load() - b.fates[refused].Load() - b.fates[dead].Load(); open != 0 {
		b.fault(fmt.Errorf("%d messages are not accounted for", open))
	}
	if owed := b.owed.Load(); owed != 0 {
		b.fault(fmt.Errorf("%d requests over the bridge were handled and never answered", owed))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Join(b.faults...)
}

// missing names what has yet to happen. Counts of nothing but refusals would balance.
func (b *accounting) missing() []string {
	if b.fates[handled].Load() == 0 {
		return []string{"handled messages"}
	}
	return b.events.missing()
}

func (b *accounting) String() string {
	return fmt.Sprintf("%d messages = %d handled + %d refused + %d dead letters; %d panics",
		b.issued.Load(), b.fates[handled].Load(), b.fates[refused].Load(), b.fates[dead].Load(), b.panics.Load())
}
