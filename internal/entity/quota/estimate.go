package quota

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// A count is fresh for pauseFactor times as long as it took, within these bounds.
	pauseFactor   = 15
	shortestPause = 50 * time.Millisecond
	longestPause  = 30 * time.Second
	// An estimate may pass the limit by one send for each slackTime that its count took, up to maxSlack. Otherwise the
	// senders of a nearly full inbox that is draining would spend their time waiting for counts.
	slackTime = 5 * time.Microsecond
	maxSlack  = MaxInbox / 8
	// countPage is how many keys a count holds at a time.
	countPage = 2048
)

// estimate is what a node knows of one inbox. The Limiter's mutex guards all but the first field.
type estimate struct {
	of records.Location

	known      bool // a count has succeeded
	counted    int  // what the inbox had as that count began
	sent       int  // since then
	slack      int
	freshUntil timer.Instant

	counting bool
	err      error // of the last count
	waiters  executor.WaitList[struct{}]
}

// admits reports whether a send may go on without another count.
func (e *estimate) admits(limit int) bool {
	if !e.known {
		return e.sent < maxSlack
	}
	return e.counted < limit && e.counted+e.sent < limit+e.slack
}

// wantsCount is true once a quarter of the room is used, since other nodes may be using it too.
func (e *estimate) wantsCount(limit int) bool {
	return !e.counting && (!e.known || e.sent >= max((limit-e.counted)/4, uncountedSends))
}

func (e *estimate) pace(began, ended timer.Instant) {
	took := time.Duration(ended - began)
	e.freshUntil = ended.Add(min(max(pauseFactor*took, shortestPause), longestPause))
	e.slack = int(min(max(took/slackTime, uncountedSends), maxSlack))
}

// correct takes a count. Its pages are of different instants, so it may have both the sends that were made meanwhile
// and those whose place they took.
func (e *estimate) correct(count, sentBefore int) {
	e.known = true
	e.sent -= sentBefore
	e.counted = max(count-e.sent, 0)
}

// countInbox belongs to no sender, so none can cut it short for the rest. It stops once no send could be admitted.
func countInbox(store Store, of records.Location) (count int, _ error) {
	for _, table := range []storage.Table{storage.Inboxes, storage.Stuck} {
		rest := of.All(table)
		rest.Limit = countPage
		for count < 3*MaxInbox {
			keys, err := store.Keys(context.Background(), rest)
			if err != nil {
				return 0, err
			}
			for _, key := range keys {
				if table == storage.Inboxes || records.IsParked(key) {
					count++
				}
			}
			if len(keys) != countPage {
				break
			}
			rest = rest.After(keys[countPage-1])
		}
	}
	return count, nil
}
