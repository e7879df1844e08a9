package disk

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// sweepLimit keeps a sweep about as long as a large commit, since commits wait for it.
	sweepLimit = 1000
	// fill is how full a page is left when it is split. Keys tend to come in rising order, and bbolt's half would
	// then stay half.
	fill = 0.75
)

func (b *backend) Commit(_ context.Context, writes []storage.Write) (version uint64, _ error) {
	// bbolt splits a page only as it commits, so many new keys for one page take quadratic time unless they are in order.
	sorted := make([]*storage.Write, len(writes))
	for i := range writes {
		sorted[i] = &writes[i]
	}
	slices.SortFunc(sorted, func(a, b *storage.Write) int { return a.Key.Compare(b.Key) })
	err := b.update(func(tx *bbolt.Tx) (err error) {
		if version, err = tx.Bucket(storeBucket).NextSequence(); err != nil {
			return err
		}
		if err := eachWrite(tx, sorted, checkWrite); err != nil {
			return err
		}
		var expiring [][]byte
		err = eachWrite(tx, sorted, func(bucket *bbolt.Bucket, key []byte, w *storage.Write) error {
			var expires uint64
			if w.TTL > 0 && !w.Delete {
				expires = now() + uint64(w.TTL)
				expiring = append(expiring, expiryKey(expires, w.Key.Table, key))
			}
			return apply(bucket, key, w, version, expires)
		})
		if err != nil {
			return err
		}
		return index(tx, expiring)
	})
	if err != nil {
		return 0, err
	}
	return version, nil
}

// eachWrite gives fn each write's bucket and key. The key is valid during the call.
func eachWrite(tx *bbolt.Tx, writes []*storage.Write, fn func(*bbolt.Bucket, []byte, *storage.Write) error) (err error) {
	var bucket *bbolt.Bucket
	var key []byte
	for i, w := range writes {
		if i == 0 || w.Key.Table != writes[i-1].Key.Table {
			if bucket, err = tableBucket(tx, w.Key.Table); err != nil {
				return err
			}
		}
		key = appendKey(key[:0], w.Key)
		if err := fn(bucket, key, w); err != nil {
			return err
		}
	}
	return nil
}

func checkWrite(bucket *bbolt.Bucket, key []byte, w *storage.Write) error {
	if len(w.Value) > storage.MaxValue {
		return fmt.Errorf("a value has %d bytes, and the limit is %d", len(w.Value), storage.MaxValue)
	}
	if !w.Conditional {
		return nil
	}
	old, err := lookUp(bucket, key)
	if err == nil && (old == nil && w.Version != 0 || old != nil && old.version() != w.Version) {
		return storage.ErrConflict
	}
	return err
}

// apply replaces a damaged record like any other, so that damage cannot fail a whole group of changes.
func apply(bucket *bbolt.Bucket, key []byte, w *storage.Write, version, expires uint64) error {
	if old := stored(bucket.Get(key)); len(old) >= headerSize && old.expires() != 0 {
		if err := bucket.Tx().Bucket(expiryBucket).Delete(expiryKey(old.expires(), w.Key.Table, key)); err != nil {
			return err
		}
	}
	if w.Delete {
		return bucket.Delete(key)
	}
	bucket.FillPercent = fill
	return bucket.Put(key, newStored(key, w.Value, version, expires))
}

func index(tx *bbolt.Tx, entries [][]byte) error {
	slices.SortFunc(entries, bytes.Compare)
	for _, entry := range entries {
		bucket := tx.Bucket(expiryBucket)
		bucket.FillPercent = fill
		if err := bucket.Put(entry, nil); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) Sweep(context.Context) (next time.Duration, _ error) {
	look := func(tx *bbolt.Tx) error {
		next = -1
		if entry, _ := tx.Bucket(expiryBucket).Cursor().First(); entry != nil {
			expires, _, _ := splitExpiryKey(entry)
			next = until(expires)
		}
		return nil
	}
	if err := b.view(look); err != nil || next != 0 {
		return next, err
	}
	if err := b.update(removeExpired); err != nil {
		return 0, err
	}
	err := b.view(look)
	return next, err
}

func removeExpired(tx *bbolt.Tx) error {
	expiry, limit := tx.Bucket(expiryBucket), now()
	var due [][]byte
	c := expiry.Cursor()
	for entry, _ := c.First(); entry != nil && len(due) < sweepLimit; entry, _ = c.Next() {
		if expires, _, _ := splitExpiryKey(entry); expires > limit {
			break
		}
		due = append(due, entry)
	}
	for _, entry := range due {
		expires, table, key := splitExpiryKey(entry)
		bucket, err := tableBucket(tx, table)
		if err != nil {
			return damaged("the index of TTLs is wrong: %v", err)
		}
		// The index has no checksums, so the record must agree with it.
		if record := stored(bucket.Get(key)); len(record) >= headerSize && record.expires() == expires {
			if err := bucket.Delete(key); err != nil {
				return err
			}
		}
		if err := expiry.Delete(entry); err != nil {
			return err
		}
	}
	return nil
}
