package entity

import (
	"fmt"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/entity/calendar"
	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	maxReminders    = 1000
	maxReminderName = 200
)

var errTooManyReminders = fmt.Errorf("%w: an entity may have %d reminders", eventbus.ErrFull, maxReminders)

// entity is a key that is active: in memory, on one host. Its shard's mutex guards it, but for what its turn owns.
//
// It is busy with one load or turn, or waits for commits or for its host's restart, or is idle. Whatever ends
// one of those calls advance, under the mutex, and so does whoever queues a call. So no call is left waiting.
type entity struct {
	key        string
	shard      *shard
	host       *host // where it is active
	queue      container.List[*call]
	calls      int32 // in the queue
	deliveries int16 // of those calls
	blocked    int16 // of those calls, the requests that wait for mail
	busy       bool
	pinned     bool  // it has nothing to do but wait for a reminder that only memory has
	stay       *stay // nil unless it has a resident
	delivering *call // the stored call that has the key and has not ended its turn, or nil

	// Of the turns that have returned and wait for their commit.
	unsettled, unsettledBytes int32
	syncing                   executor.WaitList[struct{}]
	commitErr                 error // why one was not committed, so that state has what the store has not

	size      int32         // of state, as its host has counted it
	loadRoom  int32         // that it has of its host's, or has asked for
	needsRoom *room.Request // nil unless it waits for that

	// These are written under the host's mutex too.
	idle      bool
	idleSince timer.Instant
	link      container.Link[*entity]

	state activeState // nil until a call needs it; its turn owns it while the entity is busy
}

// activeState is an active entity's state and reminders: a *durableState or a *volatileState.
type activeState interface {
	// The caller of these six holds the shard's mutex.

	// load reports whether a turn can begin. If not, it begins a read, and ends the entity's being busy after that.
	load(*entity) (ready bool)
	// rest follows the last turn for now.
	rest() (worthKeeping bool)
	// pins reports whether something would be lost if the entity left memory for being idle.
	pins() bool
	// isPurging reports whether a purge has begun, and needs more turns.
	isPurging() bool
	// size returns how many bytes it is known to hold.
	size() int
	// drop is called as the state leaves memory.
	drop(*kind) (lostReminders int)

	// The turn's task calls these two.

	run(*turn) error
	// finish ends a turn that has closed, with its outcome in err, and lets the key's next one begin.
	finish(*turn)

	// The caller of these three holds the turn's mutex, or its handler has not been called.

	remind(t *turn, name string, when timing, c *call) error
	forget(t *turn, name string)
	forgetAll(*turn)
}

// timing is when a reminder comes.
type timing struct {
	at       time.Time
	schedule *calendar.Schedule // nil if it comes once
}

func (t timing) repeatsAs(other timing) bool {
	return t.schedule != nil && other.schedule != nil && t.schedule.String() == other.schedule.String()
}

func (k *kind) newState() activeState {
	if k.volatile {
		return new(volatileState)
	}
	return new(durableState)
}

func (e *entity) count(c *call, n int16) {
	e.calls += int32(n)
	if c.isStored() {
		e.deliveries += n
	}
}
