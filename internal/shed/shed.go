// Package shed decides which queued work to refuse, so that a queue that is past its deadlines does not collapse.
//
// In such a queue each piece reaches the front with too little time left, and is worked on only for a caller who
// leaves before it is done. So once a piece has missed its deadline after queueing, and until the backlog is gone,
// an [Estimate] follows the time that the work needs, and refuses what has queued and has less left.
package shed

import (
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// Work is when one piece was queued, when it reached the front, and when it is due.
type Work struct {
	Queued, Began, Deadline timer.Instant
}

// queuedLong reports whether it has spent enough of its time in the queue for that to count against it.
func (w Work) queuedLong() bool { return w.Began-w.Queued > (w.Deadline-w.Queued)/8 }

// Estimate is for one queue. The zero value refuses nothing. Racing updates may lose one, which does no harm.
type Estimate struct {
	needed atomic.Int64 // the longest of the recent times, or zero unless the queue is overloaded
	ended  atomic.Int64 // when the last piece did, of those that have mattered
}

// Admits reports whether work that has reached the front should begin.
func (e *Estimate) Admits(w Work) bool {
	needed, left := time.Duration(e.needed.Load()), time.Duration(w.Deadline-w.Began)
	if left <= 0 {
		e.needed.CompareAndSwap(0, 1)
		return false
	}
	return needed == 0 || !w.queuedLong() || left >= needed+needed/4+time.Duration(w.Began-w.Queued)/64
}

// Ended notes that admitted work has ended. It reads the clock only if that could matter.
func (e *Estimate) Ended(w Work, clock timer.Clock) {
	needed := e.needed.Load()
	if needed == 0 && !w.queuedLong() {
		return
	}
	now := clock.Now()
	took := int64(now - w.Began)
	since := int64(now) - e.ended.Swap(int64(now))
	switch {
	case now >= w.Deadline && w.queuedLong(): // it may have been cut short
		e.needed.Store(max(needed, 2*took, 1))
	case needed > 0:
		fade := needed / 16
		if since < took { // pieces that overlap count as one, or those of a batch would wipe out its longest
			fade = int64(float64(fade) * float64(max(since, 0)) / float64(max(took, 1)))
		}
		e.needed.Store(max(needed-fade, took, 1))
	}
}

// Clear notes that the backlog is gone.
func (e *Estimate) Clear() {
	if e.needed.Load() != 0 {
		e.needed.Store(0)
	}
}
