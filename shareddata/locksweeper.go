package shareddata

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// firstSweep is how long after a grant a node looks whether a sweep is due.
	firstSweep = time.Minute
	// sweepEvery is the least time for which a lock's record outlasts its last grant.
	sweepEvery = time.Hour
	// rollBackTime is how long all records are kept after an upgrade. Release 3dac072 knows no floor, and gives a
	// lock with no record the token 1.
	rollBackTime = 25 * time.Hour
	// sweepBatch is how many records are read, and removed, at a time.
	sweepBatch = 128
)

// lockSweeper removes the records of unused locks. Each sweep ends by raising the floor to the highest token that it
// has seen, and grants are above the floor. So a record that the next sweep finds at or below it has had no grant
// in between. The floor's record says when that sweep is due, and the node that first moves that time on makes it.
//
// The timer is set only while there may be records to remove, so an idle store costs nothing. mu guards it.
type lockSweeper struct {
	stored *stored

	mu    sync.Mutex
	timer *time.Timer
}

// sweepIn sets the timer, unless it is set.
func (w *lockSweeper) sweepIn(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil && w.stored.closing.Err() == nil {
		w.timer = w.stored.rt.AfterFunc(d, func() { w.stored.rt.Go(role, w.run) })
	}
}

// stop follows the end of stored.closing.
func (w *lockSweeper) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (w *lockSweeper) run() {
	w.mu.Lock()
	w.timer = nil // first, so that a grant which this sweep misses asks for another
	w.mu.Unlock()
	ctx := w.stored.closing
	next, err := w.sweepIfDue(ctx)
	if err != nil {
		next = sweepEvery
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrConflict) {
		w.stored.rt.Logger.Warn("the records of unused locks could not be removed from the store", "error", err)
	}
	if next > 0 {
		w.sweepIn(next)
	}
}

// sweepIfDue returns when to call it again, or zero if no record is left.
func (w *lockSweeper) sweepIfDue(ctx context.Context) (time.Duration, error) {
	floor, version, err := w.stored.floor.read(ctx, true)
	if err != nil {
		return 0, err
	}
	mixed, err := w.sharesWithOlderRelease(ctx)
	if err != nil {
		return 0, err
	}
	wait := time.Until(time.Unix(0, floor.GetNextSweep()))
	if mixed || floor.GetNextSweep() == 0 || wait > 2*rollBackTime { // the last is the work of a wrong clock
		floor.NextSweep = time.Now().Add(rollBackTime).UnixNano()
		return sweepEvery, w.stored.floor.write(ctx, floor, version)
	}
	if wait > 0 {
		return min(wait, sweepEvery), nil
	}
	floor.NextSweep = time.Now().Add(sweepEvery).UnixNano()
	if err := w.stored.floor.write(ctx, floor, version); err != nil {
		return 0, err
	}
	highest, err := w.sweep(ctx, floor.GetToken())
	if err != nil || highest == 0 {
		return 0, err
	}
	return sweepEvery, w.raiseFloor(ctx, highest)
}

func (w *lockSweeper) raiseFloor(ctx context.Context, token uint64) error {
	floor, version, err := w.stored.floor.read(ctx, false)
	if err != nil {
		return err
	}
	floor.Token = max(floor.GetToken(), token)
	floor.NextSweep = max(floor.GetNextSweep(), time.Now().Add(sweepEvery).UnixNano())
	return w.stored.floor.write(ctx, floor, version)
}

func (w *lockSweeper) sharesWithOlderRelease(ctx context.Context) (bool, error) {
	for e, err := range w.stored.client.Records(ctx, storage.Writers, "") {
		if err != nil {
			return false, err
		}
		writer, err := records.DecodeWriter(e.Key.ID, e.Value)
		if err != nil {
			return false, err
		}
		if !writer.GetRevoked() && isOlderRelease(e.Key.ID, writer) {
			return true, nil
		}
	}
	return false, nil
}

// isOlderRelease reports whether a lease is that of a process of release 3dac072, in a cluster or not. Later ones give
// their format in the record, unless the store is exclusive.
func isOlderRelease(lease string, writer *storev1.Writer) bool {
	return lease != records.SoleWriter && writer.GetFormat() == 0
}

// sweep removes the unused records up to a floor that is stored. It returns the highest token of those that are left.
func (w *lockSweeper) sweep(ctx context.Context, floor uint64) (highest uint64, _ error) {
	names, err := w.stored.client.Names(ctx, storage.Locks)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(names, sweepBatch) {
		token, err := w.sweepNames(ctx, batch, floor)
		if err != nil {
			return 0, err
		}
		highest = max(highest, token)
	}
	return highest, nil
}

// sweepNames is sweep for some of the locks.
func (w *lockSweeper) sweepNames(ctx context.Context, names []string, floor uint64) (highest uint64, _ error) {
	keys := make([]storage.Key, len(names))
	for i, name := range names {
		keys[i] = records.LockKey(name)
	}
	found, err := w.stored.client.GetEach(ctx, keys...)
	if err != nil {
		return 0, err
	}
	var removals []storage.Write
	for i, record := range found {
		lock, err := records.DecodeLock(record)
		switch {
		case !record.Found || err != nil: // one that cannot be read is left alone
		case lock.GetToken() > floor || w.mayBeInUse(ctx, lock):
			highest = max(highest, lock.GetToken())
		default:
			removals = append(removals, storage.Delete(keys[i]).If(record.Version))
		}
	}
	if len(removals) == 0 {
		return highest, nil
	}
	err = w.stored.client.Commit(ctx, removals...)
	if errors.Is(err, storage.ErrConflict) { // one is in use again, and the next sweep has the others
		return max(highest, floor), nil
	}
	return highest, err
}

// mayBeInUse is false if the holder and all who wait are known to be gone.
func (w *lockSweeper) mayBeInUse(ctx context.Context, lock *storev1.Lock) bool {
	return slices.ContainsFunc(append(lock.GetWaiting(), lock.GetHolder()), func(lease string) bool {
		if lease == "" {
			return false
		}
		holds, err := w.stored.client.Holds(ctx, lease)
		return holds || err != nil
	})
}
