// Package delivery offers a shard's stored sends and due reminders for their turns: fairly, and in bounded memory.
//
// The store is the truth: a send or a reminder stays there until the turn that handles it commits. This package must
// see that none is forgotten, that no send is offered twice, and that none overtakes an earlier one from its sender to
// its key. A send is handed over as it commits. It is read back only if that did not happen, or there was no room.
//
// Reminders and inboxes take turns, as do the inboxes of a shard (mail.go) and the senders of an inbox (inbox.go).
// A key is offered one send at a time. Only a few keys of a shard may be starting, which means on their way to a
// handler, so a backlog waits here or in the store. A handler that takes long holds up nothing but its own key.
//
// Each Item that is offered goes through Begun and Returned, if it gets so far, and always through Ended.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxStarting is how many of a shard's keys may be starting in their turn, and maxFresh how many more at once.
	maxStarting = 16
	maxFresh    = 2
)

var (
	// AfterFailure is the pauses between the tries of a send or a reminder.
	AfterFailure = backoff.Policy{First: 100 * time.Millisecond, Longest: time.Minute}
	// AfterStoreFailure is the pauses between tries while the store fails.
	AfterStoreFailure = backoff.Policy{First: 100 * time.Millisecond, Longest: 5 * time.Second}
	afterPutOff       = backoff.Policy{First: time.Second, Longest: time.Second, Jitter: 0.9}
)

var errUnreadable = errors.New("listing what is stored")

var role = executor.NewRole("entity")

// Store is what deliveries need of the store's client.
type Store interface {
	CatchUp(context.Context) error
	Keys(context.Context, storage.Range) ([]storage.Key, error)
	Load(storage.Key, func(storage.Record, error))
}

// Target is the shard that runs the turns. Its mutex guards the Queue, and is held in each call but that of Update.
type Target interface {
	// Update calls edit under the mutex, and then Pump.
	Update(edit func())
	// Delivers reports whether the shard takes items now, or with awaited those of a key for whose sends a request
	// waits. Whoever makes this true calls Pump.
	Delivers(awaited bool) bool
	// TakesReminders reports false while those are to wait in the store. Whoever makes it true calls Pump.
	TakesReminders() bool
	// Offer queues an item for its turn, and reports false if that has to wait for another of its key's.
	Offer(*Item) (isNext bool)
}

// Item is a send, or whichever reminder of a key is due.
type Item struct {
	Key string
	// Fresh says that its key had no backlog, so that it need not wait for those of other keys.
	Fresh bool
	// Awaited says that a request waits for it, or for another of its key's sends.
	Awaited bool

	// A send has these. ID is its item in the inbox. If its record cannot be read, Err says why, and Message has the
	// record for its body.
	ID      string
	Message *storev1.Message
	Err     error

	// Marked is for the Target's own use, until the item has ended.
	Marked bool

	line  *line // nil for a reminder
	slot  *int  // a reminder's
	bytes int64 // that it has of its kind's room
}

// IsReminder is false for a send.
func (it *Item) IsReminder() bool { return it.line == nil }

// Outcome is how an item's turn has ended.
type Outcome uint8

// The outcomes.
const (
	// Done means that the item has left the store, or was not to have a turn.
	Done Outcome = iota
	// Failed means that the store has the failure, and that the item is to be tried again.
	Failed
	// Parked means that the store has the failure, and that the item waits for a Retry.
	Parked
	// Unreadable means that only a later release, or a repair, can deliver it.
	Unreadable
	// Skipped means that it had no turn, as when its host has ended.
	Skipped
	// StoreFailed means that it is as it was, because a read or the commit failed.
	StoreFailed
	// PutOff means that its handler could not begin yet, and that it has let its key go until the next try.
	PutOff
)

// IsVoid reports whether the item is as it was before it was offered, through no fault of its own.
func (o Outcome) IsVoid() bool { return o == Skipped || o == StoreFailed || o == PutOff }

// Queue is one shard's deliveries. The caller of each method holds the Target's mutex, and calls Pump before it
// unlocks that. Only Pump calls Offer or lets a Waiter go on, so the other methods never call back.
type Queue struct {
	kind   *Kind
	shard  records.Shard
	target Target

	mail            mail
	schedule        schedule
	starting, fresh int  // the slots that are taken
	remindersNext   bool // whose turn it is, if inboxes wait too

	faults      int           // of the store, in a row
	pausedUntil timer.Instant // zero unless it is paused
	timer       timer.Entry
	timerAt     timer.Instant // zero unless the timer is set
}

// Init readies a zero Queue.
func (q *Queue) Init(kind *Kind, shard records.Shard, target Target) {
	q.kind = kind
	q.shard = shard
	q.target = target
	q.schedule.scanAt = records.Never
}

// Pump begins whatever has become possible.
func (q *Queue) Pump() {
	for q.wakeWaiter() || q.stepUrgent() || q.step() {
	}
}

// step begins one thing that waits its turn, and reports false if there is none.
func (q *Queue) step() bool {
	if q.isPaused() || !q.target.Delivers(false) {
		return false
	}
	q.searchIfDue()
	q.remindersNext = !q.remindersNext
	if q.remindersNext {
		return q.offerReminder() || q.stepReady()
	}
	return q.stepReady() || q.offerReminder()
}

// MayBegin reports false for a send that must be Skipped, because it is behind one that has had no outcome.
func (q *Queue) MayBegin(send *Item) bool {
	in := send.line.inbox
	return !in.interrupted && !in.removed
}

// Begun is called as an item's handler is, and lets another key start.
func (q *Queue) Begun(item *Item) {
	if item.IsReminder() {
		free(&item.slot)
	} else if in := item.line.inbox; in.offered == item {
		in.starting = false
		free(&in.slot)
		in.review()
	}
}

// Returned is called after an item's turn, with the outcome that its commit is to have. The key's next send may then
// be offered.
func (q *Queue) Returned(item *Item, outcome Outcome) {
	if item.IsReminder() {
		free(&item.slot)
	} else {
		item.line.inbox.returned(item, outcome)
	}
}

// Ended notes the last of an item: its turn's commit has ended, or it has had no turn.
func (q *Queue) Ended(item *Item, outcome Outcome) {
	switch outcome {
	case Done, Failed, Parked:
		q.faults = 0
	case StoreFailed:
		q.storeFailed()
	default:
	}
	if item.IsReminder() {
		q.reminderEnded(item, outcome)
	} else {
		item.line.inbox.ended(item, outcome)
	}
}

// RetryNow ends the pauses, since a new host may succeed where the last one failed.
func (q *Queue) RetryNow() {
	q.faults = 0
	q.pausedUntil = 0
	q.mail.searchAfter = 0
	for _, in := range q.sortedInboxes() {
		in.endHolds()
	}
}

// Pause holds the deliveries back as a failure of the store does.
func (q *Queue) Pause() { q.storeFailed() }

// Reset forgets what the queue knows of the store, as the shard goes to another node. No Waiter is left by then.
func (q *Queue) Reset() {
	q.forgetMail()
	q.schedule.forget()
}

// take returns the slot that it has taken of those counted.
func take(count *int) *int {
	*count++
	return count
}

// free gives up a slot, if there is one.
func free(slot **int) {
	if *slot != nil {
		**slot--
		*slot = nil
	}
}

func (q *Queue) isPaused() bool {
	if q.pausedUntil != 0 && q.kind.Runtime.Now() >= q.pausedUntil {
		q.pausedUntil = 0
	}
	if q.pausedUntil != 0 {
		q.wakeAt(q.pausedUntil)
	}
	return q.pausedUntil != 0
}

// storeFailed pauses the deliveries. Those that were under way together count as one failure.
func (q *Queue) storeFailed() {
	if !q.isPaused() {
		q.faults++
		q.pausedUntil = q.kind.Runtime.Now().Add(AfterStoreFailure.Pause(q.faults))
	}
}

func (q *Queue) wakeAt(at timer.Instant) {
	at = max(at, 1)
	if q.timerAt == 0 || at < q.timerAt {
		q.kind.Timers.Clear(&q.timer)
		q.kind.Timers.Set(&q.timer, at, (*queueTimer)(q))
		q.timerAt = at
	}
}

// queueTimer is a Queue as the handler of its timer.
type queueTimer Queue

func (t *queueTimer) OnTimer(closed error) {
	if closed == nil {
		t.target.Update(func() { t.timerAt = 0 })
	}
}

// list reads some keys on another goroutine, and then calls done under the mutex. With catchUp it sees all that any
// node had committed before the call.
func (q *Queue) list(r storage.Range, catchUp bool, done func([]storage.Key, error)) {
	q.kind.Runtime.Go(role, func() {
		var keys []storage.Key
		var err error
		if catchUp {
			err = q.kind.Store.CatchUp(context.Background())
		}
		if err == nil {
			keys, err = q.keys(r)
		}
		q.warnOfRead(err)
		q.target.Update(func() {
			if err != nil {
				q.storeFailed()
			}
			done(keys, err)
		})
	})
}

// keys marks with errUnreadable a failure that is more than an outage.
func (q *Queue) keys(r storage.Range) ([]storage.Key, error) {
	keys, err := q.kind.Store.Keys(context.Background(), r)
	if err != nil && !errors.Is(err, q.kind.Outage) {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return keys, err
}

// warnOfRead's caller holds no lock.
func (q *Queue) warnOfRead(err error) {
	if err != nil && !q.kind.Runtime.Closing() {
		q.kind.Warn("stored sends or reminders could not be read, and are tried again", "error", err)
	}
}
