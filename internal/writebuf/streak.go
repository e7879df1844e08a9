package writebuf

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/executor"
)

// unwatchedBytes are written before a streak is watched, so that small writers pay for no marker.
const unwatchedBytes = 64 << 10

// Streak keeps a loop of writes to a fast reader from holding its lane for ever.
//
// A write must not yield as freely as other calls do: its caller may hold a logger's lock, and the next task to
// want that would block the lane. So only a task that writes more than the buffer's limit without a break
// yields. A slower reader would have suspended that task in any case.
//
// To see a break, it queues an urgent marker behind the running task. The zero value is ready.
type Streak struct {
	total   atomic.Int64                   // bytes since the last marker ran
	watched atomic.Pointer[executor.Fiber] // whose marker has yet to run
	bytes   atomic.Int64                   // that the watched task has written since it queued that
}

// Count notes a write of n bytes that needed no wait, and may yield. The caller holds no lock of its own.
func (s *Streak) Count(n, limit int) {
	size := int64(max(n, 1))
	if s.total.Add(size) <= unwatchedBytes {
		return
	}
	switch f := executor.Current(); {
	case f == nil:
	case s.watch(f, 0):
	case s.watched.Load() == f && s.bytes.Add(size) > int64(limit):
		executor.ConsumeBudget()
		s.watch(f, int64(limit)) // its own yield is no break, or it would earn a whole buffer with each
	}
}

// watch begins to watch a task that has written so many bytes, unless one is being watched.
func (s *Streak) watch(f *executor.Fiber, bytes int64) bool {
	if !s.watched.CompareAndSwap(nil, f) {
		return false
	}
	s.total.Store(unwatchedBytes)
	s.bytes.Store(bytes)
	f.Owner().Send(executor.Control, func() {
		s.total.Store(0)
		s.watched.Store(nil)
	})
	return true
}
