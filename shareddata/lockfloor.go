package shareddata

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

var errBelowFloor = errors.New("the token may have been given before")

// lockFloor keeps tokens rising although the records of locks are removed. It is one record, whose token only rises.
// A lock's record is removed only once the floor has reached its token, and no token is used unless it is above the
// floor. No clock takes part in that.
type lockFloor struct {
	stored *stored
	known  atomic.Uint64 // the highest that any goroutine has read
}

// check returns errBelowFloor if the lock must be granted again. It follows the grant's commit, because a missing
// record's version proves nothing: the record may have come and gone since it was read. A read after the commit sees
// every floor that such a removal rested on.
func (f *lockFloor) check(ctx context.Context, token uint64) error {
	floor, _, err := f.read(ctx, false)
	if err == nil && token <= floor.GetToken() {
		return errBelowFloor
	}
	return err
}

func (f *lockFloor) read(ctx context.Context, fresh bool) (*storev1.LockFloor, uint64, error) {
	record, err := f.stored.read(ctx, records.LockFloorKey, fresh)
	if err != nil {
		return nil, 0, err
	}
	floor, err := records.DecodeLockFloor(record)
	if err != nil {
		return nil, 0, asSchema(err)
	}
	for known := f.known.Load(); known < floor.GetToken(); known = f.known.Load() {
		f.known.CompareAndSwap(known, floor.GetToken())
	}
	return floor, record.Version, nil
}

// write replaces that version of the record.
func (f *lockFloor) write(ctx context.Context, floor *storev1.LockFloor, version uint64) error {
	floor.Format = records.Format
	return f.stored.client.Commit(ctx, storage.Put(records.LockFloorKey, records.Encode(floor)).If(version))
}
