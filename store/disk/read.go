package disk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// seek moves to the first record at or after key, if there is one, and checks its header. Unless that is key itself,
// it checks the record before too: a search that a damaged key has misled ends beside that key, or out of order,
// and must not pass for proof that there is no record.
func seek(c *bbolt.Cursor, key []byte) ([]byte, stored, error) {
	found, record := c.Seek(key)
	if found != nil {
		if err := stored(record).checkHeader(found); err != nil || bytes.Equal(found, key) {
			return found, record, err
		}
	}
	back := c.Prev
	if found == nil {
		back = c.Last
	}
	before, previous := back()
	if before != nil {
		if err := stored(previous).checkHeader(before); err != nil {
			return nil, nil, err
		}
	}
	if before != nil && bytes.Compare(before, key) >= 0 || found != nil && bytes.Compare(found, key) < 0 {
		return nil, nil, damaged("the keys around %q are out of order", key)
	}
	if before == nil {
		c.First()
	} else {
		c.Next()
	}
	return found, record, nil
}

// lookUp returns nil if there is no record.
func lookUp(bucket *bbolt.Bucket, key []byte) (stored, error) {
	found, record, err := seek(bucket.Cursor(), key)
	if err != nil || !bytes.Equal(found, key) {
		return nil, err
	}
	return record, nil
}

func (b *backend) Get(_ context.Context, keys []storage.Key) ([]storage.Record, error) {
	records := make([]storage.Record, len(keys))
	err := b.view(func(tx *bbolt.Tx) error {
		var encoded []byte
		for i, key := range keys {
			bucket, err := tableBucket(tx, key.Table)
			if err != nil {
				return err
			}
			encoded = appendKey(encoded[:0], key)
			if records[i], err = get(bucket, encoded); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

func get(bucket *bbolt.Bucket, key []byte) (storage.Record, error) {
	s, err := lookUp(bucket, key)
	if s == nil {
		return storage.Record{}, err
	}
	return s.record(key)
}

// record copies the value out of the file, and checks it.
func (s stored) record(key []byte) (storage.Record, error) {
	record := storage.Record{Found: true, Value: bytes.Clone(s.value()), Version: s.version()}
	if s.expires() != 0 {
		record.TTL = max(until(s.expires()), 1)
	}
	return record, s.checkValue(key)
}

// list collects what scan finds in a table.
func list[T any](b *backend, table storage.Table, scan func(*bbolt.Cursor) ([]T, error)) (found []T, _ error) {
	err := b.view(func(tx *bbolt.Tx) error {
		bucket, err := tableBucket(tx, table)
		if err == nil {
			found, err = scan(bucket.Cursor())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// walk visits a range's records, whatever its limit, until visit returns false. It has checked their headers.
func walk(c *bbolt.Cursor, r storage.Range, visit func(key storage.Key, encoded []byte, s stored) bool) error {
	from, beforeID := r.Bounds()
	prefix := appendPartition(nil, r.Partition)
	encoded, s, err := seek(c, appendKey(nil, from))
	for err == nil && bytes.HasPrefix(encoded, prefix) {
		id, item := cutString(encoded[len(prefix):])
		if id >= beforeID || !visit(storage.Key{Partition: r.Partition, ID: id, Item: string(item)}, encoded, s) {
			break
		}
		if encoded, s = c.Next(); encoded != nil {
			err = s.checkHeader(encoded)
		}
	}
	return err
}

func (b *backend) Keys(_ context.Context, r storage.Range) ([]storage.Key, error) {
	return list(b, r.Table, func(c *bbolt.Cursor) (keys []storage.Key, _ error) {
		err := walk(c, r, func(key storage.Key, _ []byte, _ stored) bool {
			keys = append(keys, key)
			return len(keys) != r.Limit
		})
		return keys, err
	})
}

func (b *backend) Scan(_ context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	pager := storage.Pager{Limit: r.Limit, MaxBytes: maxBytes}
	entries, err := list(b, r.Table, func(c *bbolt.Cursor) ([]storage.Entry, error) {
		var damage error
		err := walk(c, r, func(key storage.Key, encoded []byte, s stored) bool {
			if !pager.Admit() {
				return false
			}
			var record storage.Record
			record, damage = s.record(encoded)
			pager.Add(storage.Entry{Key: key, Record: record})
			return damage == nil
		})
		return pager.Entries, cmp.Or(err, damage)
	})
	return storage.Page{Entries: entries, More: pager.More}, err
}

func (b *backend) Shards(_ context.Context, table storage.Table, name string) ([]uint16, error) {
	prefix := appendString(nil, name)
	return list(b, table, func(c *bbolt.Cursor) (shards []uint16, _ error) {
		for next := 0; next <= math.MaxUint16; next = int(shards[len(shards)-1]) + 1 {
			key, _, err := seek(c, binary.BigEndian.AppendUint16(prefix, uint16(next)))
			if err != nil || !bytes.HasPrefix(key, prefix) {
				return shards, err
			}
			shards = append(shards, binary.BigEndian.Uint16(key[len(prefix):]))
		}
		return shards, nil
	})
}

func (b *backend) Names(_ context.Context, table storage.Table) ([]string, error) {
	return list(b, table, func(c *bbolt.Cursor) (names []string, _ error) {
		for next := ""; ; next = names[len(names)-1] + "\x00" {
			key, _, err := seek(c, appendString(nil, next))
			if err != nil || key == nil {
				return names, err
			}
			name, _ := cutString(key)
			names = append(names, name)
		}
	})
}
