package disk

import (
	"bytes"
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

func (b *backend) Keys(_ context.Context, r storage.Range) ([]storage.Key, error) {
	prefix := appendPartition(nil, r.Partition)
	idAt := len(prefix)
	if r.ID != "" {
		prefix = appendString(prefix, r.ID)
	}
	from := append(appendKey(nil, storage.Key{Partition: r.Partition, ID: r.AfterID, Item: r.AfterItem}), 0)
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	return list(b, r.Table, func(c *bbolt.Cursor) (keys []storage.Key, _ error) {
		var record stored
		key, _, err := seek(c, from)
		for err == nil && bytes.HasPrefix(key, prefix) {
			id, item := cutString(key[idAt:])
			if keys = append(keys, storage.Key{Partition: r.Partition, ID: id, Item: string(item)}); len(keys) == r.Limit {
				break
			}
			if key, record = c.Next(); key != nil {
				err = record.checkHeader(key)
			}
		}
		return keys, err
	})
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
