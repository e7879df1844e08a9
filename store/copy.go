package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Copy copies all that src holds into dst, which may be another kind of store: entities with their sends, reminders
// and receipts, indexes, feeds, workflows, maps with their TTLs, counters and locks. dst gets the format of src.
// Copy leaves the records of src as they are, and closes neither store. It blocks its goroutine.
//
// Stop every node first. Copy refuses a store that a node is using, an empty src, and a dst that holds data. If the
// nodes were killed, it takes 6 s to be sure of that.
//
// Once Copy has begun to write, no runtime will use dst until a copy into it has finished. After a failure or a
// crash, call it again: it starts over.
func Copy(ctx context.Context, dst, src Store) error {
	if dst == nil || src == nil {
		return errors.New("store: copying: a store is nil")
	}
	if err := copyBackend(ctx, side{dst.Backend(), "destination"}, side{src.Backend(), "source"}); err != nil {
		return fmt.Errorf("store: copying: %w", err)
	}
	return nil
}

func copyBackend(ctx context.Context, dst, src side) error {
	if dst.Backend == src.Backend {
		return errors.New("the source and the destination are the same store")
	}
	for _, s := range []side{src, dst} {
		if !storage.Claim(s.Backend) {
			return fmt.Errorf("the %s belongs to a runtime that has not closed, or to another copy", s.role)
		}
		defer storage.Release(s.Backend)
	}
	from, err := src.survey(ctx)
	switch {
	case err != nil:
		return err
	case from.marker.Found:
		return errors.New("the source is itself a copy that has not finished")
	case !from.meta.Found:
		return errors.New("the source is empty: no runtime has written to it")
	}
	w, err := beginCopy(ctx, dst)
	if err != nil {
		return err
	}
	if err := copyRecords(ctx, w, src); err != nil {
		return err
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	if err := errors.Join(src.checkUnused(ctx, from.writers), dst.checkUnused(ctx, writers{})); err != nil {
		return err
	}
	// The new id keeps a node that still uses the source out of a cluster that uses the copy. The one writer hands on
	// the clock. The leases are left behind, which frees their locks and shards; the locks' tokens are in the locks.
	meta := &storev1.Meta{Format: from.format, Id: rand.Text()}
	writer := &storev1.Writer{Clock: from.writers.clock, Revoked: !dst.Traits().Exclusive}
	sole := records.WriterKey(records.SoleWriter)
	return w.finish(ctx, storage.Put(records.MetaKey, records.Encode(meta)), storage.Put(sole, records.Encode(writer)))
}

func copyRecords(ctx context.Context, w *copyWriter, src side) error {
	tables := storage.TablesBut(storage.Meta, storage.Writers)
	return src.eachPartition(ctx, tables, func(p storage.Partition) error {
		return src.eachRecord(ctx, p, func(e storage.Entry) error {
			return w.add(ctx, storage.Write{Key: e.Key, Value: e.Value, TTL: e.TTL})
		})
	})
}
