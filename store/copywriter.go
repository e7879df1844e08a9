package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	groupWrites = 4096
	groupBytes  = 4 << 20
	commitTries = 5
)

var retryPauses = backoff.Policy{First: 200 * time.Millisecond, Longest: 2 * time.Second}

// copyWriter fills a destination. Each of its commits rewrites the marker by compare-and-set. So the marker tells
// whether a commit was applied, and nothing lands from an earlier copy once a later one has begun.
type copyWriter struct {
	dst     side
	version uint64 // of the marker
	pending []storage.Write
	bytes   int // of their values
}

// beginCopy leaves dst with the marker, and with no other record outside that table.
func beginCopy(ctx context.Context, dst side) (*copyWriter, error) {
	found, err := dst.survey(ctx)
	if err != nil {
		return nil, err
	}
	if !found.marker.Found {
		if err := checkEmpty(ctx, dst); err != nil {
			return nil, err
		}
	}
	// The marker's version is zero again after a copy. The second condition keeps this commit from landing then.
	meta := found.meta.Value
	if !found.meta.Found {
		meta = records.Encode(&storev1.Meta{Format: records.Format, Id: rand.Text()})
	}
	w := &copyWriter{dst: dst, version: found.marker.Version, pending: []storage.Write{storage.Put(records.MetaKey, meta).If(found.meta.Version)}}
	if err := w.flush(ctx); err != nil {
		return nil, err
	}
	if err := dst.checkUnused(ctx, found.writers); err != nil {
		if !found.marker.Found { // a node came first, and the store is that node's
			err = errors.Join(err, w.commit(ctx, storage.Delete(records.CopyingKey), storage.Delete(records.CopyingKey)))
		}
		return nil, err
	}
	tables := storage.TablesBut(storage.Meta)
	if err := dst.eachPage(ctx, tables, func(keys []storage.Key) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = w.add(ctx, storage.Delete(keys[i]))
		}
		return err
	}); err != nil {
		return nil, err
	}
	return w, w.flush(ctx) // a commit may not have a key twice
}

// checkEmpty allows what a node leaves that has started and stored nothing.
func checkEmpty(ctx context.Context, dst side) error {
	tables := storage.TablesBut(storage.Meta, storage.Writers, storage.Kinds)
	return dst.eachPage(ctx, tables, func(keys []storage.Key) error {
		return fmt.Errorf("the destination already holds data, such as that of %q: copy into an empty store", keys[0].Name)
	})
}

func (w *copyWriter) add(ctx context.Context, write storage.Write) error {
	most := min(cmp.Or(w.dst.Traits().GroupWrites, groupWrites), groupWrites) - 1 // one is the marker's
	if w.pending, w.bytes = append(w.pending, write), w.bytes+len(write.Value); len(w.pending) < most && w.bytes < groupBytes {
		return nil
	}
	return w.flush(ctx)
}

func (w *copyWriter) flush(ctx context.Context) error {
	if len(w.pending) == 0 {
		return nil
	}
	writes := w.pending
	w.pending, w.bytes = nil, 0
	marker := storage.Put(records.CopyingKey, []byte(rand.Text()))
	return w.commit(ctx, marker, marker, writes...)
}

// finish removes the marker as it writes the store's own records.
func (w *copyWriter) finish(ctx context.Context, meta, writer storage.Write) error {
	return w.commit(ctx, meta, storage.Delete(records.CopyingKey), meta, writer)
}

// commit repeats itself after an error that may pass. At most one of the tries is applied. The proof is that one
// of its writes by which it can be recognized.
func (w *copyWriter) commit(ctx context.Context, proof, marker storage.Write, writes ...storage.Write) error {
	writes = append([]storage.Write{marker.If(w.version)}, writes...)
	for tries := 1; ctx.Err() == nil; tries++ {
		version, err := w.dst.Commit(ctx, writes)
		switch {
		case err == nil:
			w.version = version
			return nil
		case errors.Is(err, storage.ErrRefused):
		case w.wasApplied(ctx, proof):
			return nil
		case tries < commitTries && core.Sleep(ctx, retryPauses.Pause(tries)) == nil:
			continue // a conflict too, which a store may report where there is none
		case errors.Is(err, storage.ErrConflict):
			return errors.New("another copy, or a node, has begun to write to the destination")
		}
		return fmt.Errorf("writing to the destination: %w", cmp.Or(ctx.Err(), err))
	}
	return ctx.Err()
}

// wasApplied is false also if it cannot tell.
func (w *copyWriter) wasApplied(ctx context.Context, proof storage.Write) bool {
	if w.dst.catchUp(ctx) != nil {
		return false
	}
	found, err := w.dst.Get(ctx, []storage.Key{proof.Key})
	if err != nil || found[0].Found == proof.Delete || !bytes.Equal(found[0].Value, proof.Value) {
		return false
	}
	w.version = found[0].Version
	return true
}
