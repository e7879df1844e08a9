package disk

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// inOrder returns the places of n keys, by key. Pebble then begins each search near the end of the last.
func inOrder(n int, keyAt func(int) *storage.Key) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return keyAt(i).Compare(*keyAt(j)) })
	return order
}

func (b *backend) Get(_ context.Context, keys []storage.Key) ([]storage.Record, error) {
	records := make([]storage.Record, len(keys))
	order := inOrder(len(keys), func(i int) *storage.Key { return &keys[i] })
	err := b.read(func(v *view) error {
		f := finder{view: v}
		defer f.close()
		encoded := make([]byte, 0, 128)
		for _, i := range order {
			encoded = appendKey(encoded[:0], keys[i])
			s, err := f.find(encoded)
			if err != nil {
				return err
			}
			records[i] = storage.Record{}
			if s != nil {
				records[i] = s.record()
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// list returns what collect finds within bounds.
func list[T any](b *backend, within bounds, collect func(*cursor) (T, error)) (T, error) {
	var found, none T
	err := b.read(func(v *view) error {
		return v.scan(within, func(c *cursor) (err error) {
			found, err = collect(c)
			return err
		})
	})
	if err != nil {
		return none, err
	}
	return found, nil
}

// span is a storage.Range, less its limit, in encoded keys.
type span struct {
	bounds
	partition storage.Partition
	idAt      int
	backward  bool
}

func spanOf(r storage.Range) span {
	from, beforeID := r.Bounds()
	prefix := appendPartition(nil, r.Partition)
	s := span{partition: r.Partition, idAt: len(prefix), backward: r.Backward}
	if r.ID == "" && r.BeforeID == "" {
		s.end = pastPrefix(prefix)
	} else {
		s.end = appendString(prefix, beforeID)
	}
	s.start = appendKey(nil, from)
	if bytes.Compare(s.start, s.end) > 0 { // Pebble's bounds must not cross
		s.start = s.end
	}
	return s
}

// first moves a cursor to where the span begins, in its direction.
func (s span) first(c *cursor) bool {
	if s.backward {
		return c.seekBefore(s.end)
	}
	return c.seek(s.start)
}

func (s span) next(c *cursor) bool {
	if s.backward {
		return c.previous()
	}
	return c.next()
}

func (s span) decode(key []byte) storage.Key {
	id, item := cutString(key[s.idAt:])
	return storage.Key{Partition: s.partition, ID: id, Item: string(item)}
}

func (b *backend) Keys(_ context.Context, r storage.Range) ([]storage.Key, error) {
	s := spanOf(r)
	return list(b, s.bounds, func(c *cursor) (keys []storage.Key, _ error) {
		for found := s.first(c); found; found = s.next(c) {
			keys = append(keys, s.decode(c.key()))
			if len(keys) == r.Limit {
				break
			}
		}
		return keys, nil
	})
}

func (b *backend) Scan(_ context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	s := spanOf(r)
	return list(b, s.bounds, func(c *cursor) (storage.Page, error) {
		pager := storage.Pager{Limit: r.Limit, MaxBytes: maxBytes}
		for found := s.first(c); found && pager.Admit(); found = s.next(c) {
			record, err := recordAt(c.it)
			if err != nil {
				return storage.Page{}, err
			}
			pager.Add(storage.Entry{Key: s.decode(c.key()), Record: record.record()})
		}
		return pager.Page, nil
	})
}

func (b *backend) Shards(_ context.Context, table storage.Table, name string) ([]uint16, error) {
	prefix := appendName(nil, table, name)
	return list(b, bounds{end: pastPrefix(prefix)}, func(c *cursor) (shards []uint16, _ error) {
		next := 0
		for next <= math.MaxUint16 && c.seek(binary.BigEndian.AppendUint16(prefix, uint16(next))) {
			shard := binary.BigEndian.Uint16(c.key()[len(prefix):])
			shards = append(shards, shard)
			next = int(shard) + 1
		}
		return shards, nil
	})
}

func (b *backend) Names(_ context.Context, table storage.Table) ([]string, error) {
	var end []byte
	if table < math.MaxUint8 {
		end = []byte{byte(table) + 1}
	}
	return list(b, bounds{end: end}, func(c *cursor) (names []string, _ error) {
		next := ""
		for table != noTable && c.seek(appendName(nil, table, next)) {
			name, _ := cutString(c.key()[1:])
			names = append(names, name)
			next = name + "\x00"
		}
		return names, nil
	})
}
