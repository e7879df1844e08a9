// Package delivery finds a shard's stored sends and due reminders, and offers them, in order, for their turns.
//
// The store is the truth: a send or a reminder stays there until the turn that handles it commits. This package must
// see that none is forgotten, that no send is offered twice, and that none overtakes an earlier one from its sender to
// its key. mail.go, inbox.go and schedule.go say how.
//
// Each Item that a Target accepts goes through Admit and Returned, if it has a turn, and always through Ended.
package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxAtOnce is how many of a shard's inboxes are emptied at once, and how many of its reminders have a turn.
	maxAtOnce = 16
	// longestSleep bounds how late a reminder is after the wall clock has jumped forward.
	longestSleep = time.Hour
)

var (
	// AfterFailure is the pauses between the tries of a send or a reminder.
	AfterFailure = backoff.Policy{First: 100 * time.Millisecond, Longest: time.Minute}
	// AfterStoreFailure is the pauses between tries while the store fails.
	AfterStoreFailure = backoff.Policy{First: 100 * time.Millisecond, Longest: 5 * time.Second}
)

var role = executor.NewRole("entity")

// Store is what deliveries need of the store's client.
type Store interface {
	Keys(context.Context, storage.Range) ([]storage.Key, error)
	Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error)
}

// Kind is what the queues of a kind's shards have in common.
type Kind struct {
	Runtime *core.Runtime
	Timers  *timer.Queue
	// Store is set before any Target delivers.
	Store Store
	// Warn logs trouble that may last.
	Warn func(message string, args ...any)
}

// Target is the shard that runs the turns. The queue holds no lock while it calls one of these.
type Target interface {
	// Delivers reports whether the shard takes items now. Its epoch changes whenever another node may have had it.
	// Whoever makes this true calls Pump.
	Delivers() (epoch uint64, ok bool)
	// Offer queues all the items for their turns, in order, or reports false if the shard does not deliver in that epoch.
	Offer(epoch uint64, items []*Item) bool
}

// Item is a send, or whichever reminder of a key is due.
type Item struct {
	Key string

	// A send has these. ID is its item in the inbox. If its record cannot be read, Err says why, and Message has the
	// record for its body.
	ID      string
	Message *storev1.Message
	Err     error

	batch *batch
}

// IsReminder is false for a send.
func (it *Item) IsReminder() bool { return it.batch == nil }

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
)

// Queue is one shard's deliveries. Its methods take its mutex, and may be called under the shard's, but for Pump.
// A call of any that notes something is followed by one of Pump, which begins whatever has become possible.
type Queue struct {
	kind   *Kind
	shard  records.Shard
	target Target

	mu        sync.Mutex // taken after the shard's
	mail      mail
	schedule  schedule
	reminding int // items that have not ended

	faults      int // of the store, in a row
	pausedUntil timer.Instant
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

// Pump begins whatever deliveries are due and have room.
func (q *Queue) Pump() {
	for {
		epoch, ok := q.target.Delivers()
		if !ok {
			return
		}
		due := q.begin(epoch)
		if len(due) == 0 || q.target.Offer(epoch, due) {
			return
		}
		for _, item := range due {
			q.Ended(item, Skipped)
		}
	}
}

// begin starts the reads that are due, and returns the reminders to offer.
func (q *Queue) begin(epoch uint64) []*Item {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.kind.Runtime.Now()
	if now < q.pausedUntil {
		q.wakeAt(q.pausedUntil)
		return nil
	}
	q.readInboxes(epoch)
	wall := time.Now()
	due, next := q.takeReminders(wall.UnixMicro())
	if next != records.Never {
		q.wakeAt(now.Add(min(time.UnixMicro(next).Sub(wall), longestSleep)))
	}
	return due
}

// Ended notes the last of an item: its turn's commit has ended, or it has had no turn.
func (q *Queue) Ended(item *Item, outcome Outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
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
		item.batch.sendEnded(outcome)
	}
}

// RetryNow ends the pauses, since a new host may succeed where the last one failed. A search of the store follows.
func (q *Queue) RetryNow() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.faults = 0
	q.pausedUntil = 0
	for _, in := range q.mail.inboxes {
		clear(in.held)
	}
}

// Reset forgets what the queue knows of the store, as the shard goes to another node.
func (q *Queue) Reset() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forgetMail()
	q.schedule.soon = nil
	q.schedule.scanAt = records.Never
}

// update runs edit under the mutex, and then pumps.
func (q *Queue) update(edit func()) {
	q.mu.Lock()
	edit()
	q.mu.Unlock()
	q.Pump()
}

// queueTimer is a Queue as the handler of its timer.
type queueTimer Queue

func (t *queueTimer) OnTimer(closed error) {
	if closed == nil {
		(*Queue)(t).update(func() { t.timerAt = 0 })
	}
}

func (q *Queue) warnOfRead(err error) {
	if err != nil && !q.kind.Runtime.Closing() {
		q.kind.Warn("stored sends or reminders could not be read, and are tried again", "error", err)
	}
}

// The caller of each method below holds the mutex.

func (q *Queue) wakeAt(at timer.Instant) {
	at = max(at, 1)
	if q.timerAt == 0 || at < q.timerAt {
		q.kind.Timers.Clear(&q.timer)
		q.kind.Timers.Set(&q.timer, at, (*queueTimer)(q))
		q.timerAt = at
	}
}

// storeFailed pauses the deliveries. Those that were under way together count as one failure.
func (q *Queue) storeFailed() {
	if now := q.kind.Runtime.Now(); now >= q.pausedUntil {
		q.faults++
		q.pausedUntil = now.Add(AfterStoreFailure.Pause(q.faults))
	}
}

// list reads some keys on another goroutine, and then calls done under the mutex.
func (q *Queue) list(r storage.Range, done func(keys []storage.Key, ok bool)) {
	q.kind.Runtime.Go(role, func() {
		keys, err := q.kind.Store.Keys(context.Background(), r)
		q.warnOfRead(err)
		q.update(func() {
			done(keys, err == nil)
			if err != nil {
				q.storeFailed()
			}
		})
	})
}
