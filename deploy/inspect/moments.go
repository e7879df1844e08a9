package inspect

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

const (
	// pausedFor is how long a paused page may go unused and still find its moment.
	pausedFor = 15 * time.Minute
	// A moment of a large runtime is large, so only so many are kept.
	mostPaused = 4
	mostRecent = 12
)

// moment is all that an overview is made from. It does not change once made.
type moment struct {
	id         string
	model      *model
	recorded   recorded
	state      string
	runs       stored[troubledRuns]
	deliveries stored[[]stuckKind]
}

type keptMoment struct {
	*moment
	usedAt time.Time
}

// moments keeps those that viewers have just been shown, and those at which they have paused, so that whatever they
// then open or search is of the same moment.
type moments struct {
	mu             sync.Mutex
	recent, paused []keptMoment // the last used last
}

// keep gives a moment its id, or returns an equal one that has one.
func (ms *moments) keep(now *moment) *moment {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	n := len(ms.recent)
	if n > 0 {
		last := &ms.recent[n-1]
		if last.model == now.model && last.state == now.state && last.runs == now.runs && last.deliveries == now.deliveries {
			last.usedAt = time.Now()
			return last.moment
		}
	}
	now.id = rand.Text()
	ms.recent = withLatest(ms.recent, now, mostRecent)
	return now
}

// pauseAt returns nil if that moment is no longer kept.
func (ms *moments) pauseAt(id string) *moment {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, kept := range slices.Concat(ms.paused, ms.recent) {
		if kept.id == id {
			ms.paused = withLatest(ms.paused, kept.moment, mostPaused)
			return kept.moment
		}
	}
	return nil
}

func withLatest(kept []keptMoment, latest *moment, most int) []keptMoment {
	kept = slices.DeleteFunc(kept, func(k keptMoment) bool { return k.moment == latest })
	return append(slices.Delete(kept, 0, max(0, len(kept)+1-most)), keptMoment{latest, time.Now()})
}

func (ms *moments) forgetUnused() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for len(ms.recent) > 0 {
		limit := leftAfter
		if len(ms.recent) <= 2 { // which a viewer whose answers are slow to come may still be looking at
			limit = historySpan
		}
		if time.Since(ms.recent[0].usedAt) <= limit {
			break
		}
		ms.recent = slices.Delete(ms.recent, 0, 1)
	}
	ms.paused = slices.DeleteFunc(ms.paused, func(k keptMoment) bool { return time.Since(k.usedAt) > pausedFor })
}
