package storage

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/google/btree"
)

const (
	treeDegree = 16
	sweepLimit = 1000
)

// memory is a Backend that lasts as long as the process.
type memory struct {
	mu       sync.RWMutex
	records  *btree.BTreeG[*entry] // by key
	expiring *btree.BTreeG[*entry] // the records with a TTL, soonest first
	version  uint64
}

// entry never changes.
type entry struct {
	key     Key
	value   []byte
	version uint64
	expires time.Time
}

func byKey(a, b *entry) bool { return a.key.Compare(b.key) < 0 }

func (e *entry) record() Record {
	record := Record{Found: true, Value: bytes.Clone(e.value), Version: e.version}
	if !e.expires.IsZero() {
		record.TTL = max(time.Until(e.expires), 1)
	}
	return record
}

// NewMemory returns an empty backend. Its Close does nothing, so it can serve one runtime after another.
func NewMemory() Backend {
	return &memory{
		records: btree.NewG(treeDegree, byKey),
		expiring: btree.NewG(treeDegree, func(a, b *entry) bool {
			return cmp.Or(a.expires.Compare(b.expires), a.key.Compare(b.key)) < 0
		}),
	}
}

func (m *memory) Traits() Traits { return Traits{Name: "memory", Exclusive: true} }

func (m *memory) Close() error { return nil }

func (m *memory) Get(_ context.Context, keys []Key) ([]Record, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	records := make([]Record, len(keys))
	for i, key := range keys {
		if e, ok := m.records.Get(&entry{key: key}); ok {
			records[i] = e.record()
		}
	}
	return records, nil
}

// walk visits a range's entries, whatever its limit, until visit returns false.
func (m *memory) walk(r Range, visit func(*entry) bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	from, beforeID := r.Bounds()
	WalkTree(m.records, byKey, &entry{key: from}, &entry{key: Key{Partition: r.Partition, ID: beforeID}}, r.Backward, visit)
}

func (m *memory) Keys(_ context.Context, r Range) (keys []Key, _ error) {
	m.walk(r, func(e *entry) bool {
		keys = append(keys, e.key)
		return len(keys) != r.Limit
	})
	return keys, nil
}

func (m *memory) Scan(_ context.Context, r Range, maxBytes int) (Page, error) {
	pager := Pager{Limit: r.Limit, MaxBytes: maxBytes}
	m.walk(r, func(e *entry) bool {
		if !pager.Admit() {
			return false
		}
		pager.Add(Entry{e.key, e.record()})
		return true
	})
	return pager.Page, nil
}

// firstFrom returns the first partition that has records and is not before p. The caller holds mu.
func (m *memory) firstFrom(p Partition) (first Partition) {
	m.records.AscendGreaterOrEqual(&entry{key: Key{Partition: p}}, func(e *entry) bool {
		first = e.key.Partition
		return false
	})
	return first
}

func (m *memory) Shards(_ context.Context, table Table, name string) (shards []uint16, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for p := m.firstFrom(Partition{table, name, 0}); p.Table == table && p.Name == name; p = m.firstFrom(p) {
		shards = append(shards, p.Shard)
		if p.Shard == math.MaxUint16 {
			break
		}
		p.Shard++
	}
	return shards, nil
}

func (m *memory) Names(_ context.Context, table Table) (names []string, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for p := m.firstFrom(Partition{Table: table}); p.Table == table; p = m.firstFrom(Partition{table, p.Name + "\x00", 0}) {
		names = append(names, p.Name)
	}
	return names, nil
}

func (m *memory) Commit(_ context.Context, writes []Write) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range writes {
		if !w.Conditional {
			continue
		}
		if e, ok := m.records.Get(&entry{key: w.Key}); ok && e.version != w.Version || !ok && w.Version != 0 {
			return 0, ErrConflict
		}
	}
	m.version++
	for _, w := range writes {
		m.apply(w)
	}
	return m.version, nil
}

func (m *memory) apply(w Write) {
	var old *entry
	e := &entry{key: w.Key, value: bytes.Clone(w.Value), version: m.version}
	if w.Delete {
		old, _ = m.records.Delete(e)
	} else {
		old, _ = m.records.ReplaceOrInsert(e)
	}
	if old != nil && !old.expires.IsZero() {
		m.expiring.Delete(old)
	}
	if w.TTL > 0 && !w.Delete {
		e.expires = time.Now().Add(w.TTL)
		m.expiring.ReplaceOrInsert(e)
	}
}

func (m *memory) Sweep(context.Context) (time.Duration, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for range sweepLimit {
		e, ok := m.expiring.Min()
		if !ok {
			return -1, nil
		}
		if left := time.Until(e.expires); left > 0 {
			return left, nil
		}
		m.apply(Delete(e.key))
	}
	return 0, nil
}
