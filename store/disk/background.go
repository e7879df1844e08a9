package disk

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/vertigo/vertigo/internal/store/guardfs"
)

// statisticsPause is the time between Pebble's attempts to read the statistics of a damaged table.
const statisticsPause = 10 * time.Second

// background governs the work that Pebble does by itself. It is a pebble.CompactionScheduler that runs one compaction
// at a time. Pebble's own wakes ten times a second for ever, and repeats without pause a compaction that fails.
//
// Once Pebble has been denied, it waits to be called. So whoever frees the slot or ends a pause calls grant.
type background struct {
	fs       *guardfs.FS
	path     string
	db       pebble.DBForCompaction
	flushed  atomic.Bool // since keepPace last looked
	stopping chan struct{}
	reported sync.Once

	granting sync.Mutex // held while Pebble is called; taken before Pebble's locks, and mu after them
	stopped  bool       // under granting

	mu      sync.Mutex
	ended   sync.Cond // on mu: count has risen
	count   int       // of the times that the slot was freed
	busy    bool      // the slot is taken
	denied  bool      // since the slot was taken
	paused  bool      // until the first write, or Open would wait for compactions; and from a failed one to the next flush
	failure error     // of the last compaction
}

func newBackground(fs *guardfs.FS, path string) *background {
	b := &background{fs: fs, path: path, stopping: make(chan struct{}), paused: true}
	b.ended.L = &b.mu
	b.flushed.Store(true)
	return b
}

func (b *background) listener() *pebble.EventListener {
	return &pebble.EventListener{
		FlushEnd:        func(pebble.FlushInfo) { b.flushed.Store(true) },
		CompactionEnd:   b.compacted,
		BackgroundError: b.failed,
		// Without this Pebble calls Fatalf. Whoever was reading gets the error anyway.
		DataCorruption: func(pebble.DataCorruptionInfo) {},
	}
}

func (b *background) compacted(info pebble.CompactionInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = info.Err
	b.paused = info.Err != nil
}

// failed hears of a compaction, which holds Pebble's lock, or of the reading of statistics, which holds none and
// starts again as soon as this returns. A flush only writes, and so never hears of a failure.
func (b *background) failed(err error) {
	if b.fs.Err() == nil && !errors.Is(err, guardfs.ErrClosing) {
		b.reported.Do(func() {
			slog.Error("the disk store cannot read one of its files", "dir", b.path, "error", explain(err))
		})
	}
	b.mu.Lock()
	ofCompaction := errors.Is(err, b.failure)
	b.mu.Unlock()
	if !ofCompaction {
		select {
		case <-b.stopping:
		case <-time.After(statisticsPause):
		}
	}
}

// stop comes before Pebble's Close.
func (b *background) stop() {
	close(b.stopping)
	b.fs.StopCompactions()
}

// resume lets Pebble try again after a compaction has failed.
func (b *background) resume() {
	b.mu.Lock()
	b.paused = false
	b.mu.Unlock()
	b.grant()
}

// awaitCompaction waits for the end of one, if one is running. It returns the error of the last.
func (b *background) awaitCompaction() (ran bool, _ error) {
	b.granting.Lock() // or the slot may be free between two compactions
	b.mu.Lock()
	b.granting.Unlock()
	defer b.mu.Unlock()
	ran = b.busy
	count := b.count
	for ran && b.count == count {
		b.ended.Wait()
	}
	return ran, b.failure
}

func (b *background) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.denied = b.busy || b.paused || b.fs.Err() != nil
	if !b.denied {
		b.busy = true
	}
	return !b.denied
}

// free reports whether Pebble asked for the slot while it was taken.
func (b *background) free() (wanted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy = false
	b.count++
	b.ended.Broadcast()
	return b.denied
}

func (b *background) grant() {
	b.granting.Lock()
	defer b.granting.Unlock()
	b.grantLocked()
}

func (b *background) grantLocked() {
	for !b.stopped && b.take() {
		if b.db.Schedule(b) || !b.free() {
			return
		}
	}
}

func (b *background) Register(_ int, db pebble.DBForCompaction) { b.db = db }

func (b *background) Unregister() {
	b.granting.Lock()
	defer b.granting.Unlock()
	b.stopped = true
}

func (b *background) TrySchedule() (bool, pebble.CompactionGrantHandle) { return b.take(), b }

func (b *background) Done() {
	b.granting.Lock()
	defer b.granting.Unlock()
	b.free()
	b.grantLocked()
}

func (b *background) UpdateGetAllowedWithoutPermission()                {}
func (b *background) Started()                                          {}
func (b *background) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (b *background) CumulativeStats(pebble.CompactionGrantHandleStats) {}
