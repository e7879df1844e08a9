package storage_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// loose takes the liberties that the contract allows a server: it is shared, limits its commits, counts whole
// seconds, gives deleted keys a version, lists empty partitions, and expires records by itself.
type loose struct {
	storage.Backend
	mu         sync.Mutex
	tombstones map[storage.Key]uint64
}

func TestSuiteAllowsWhatTheContractDoes(t *testing.T) {
	conform(t, func() storage.Backend {
		return &loose{Backend: storage.NewMemory(), tombstones: map[storage.Key]uint64{}}
	})
}

func (*loose) Traits() storage.Traits {
	return storage.Traits{Name: "loose", Lags: true, GroupWrites: 100}
}

func (l *loose) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	records, err := l.Backend.Get(ctx, keys)
	for i := range records {
		if r := &records[i]; !r.Found {
			r.Version = l.tombstones[keys[i]]
		} else if r.TTL > 0 {
			r.TTL = max(r.TTL.Truncate(time.Second), 1)
		}
	}
	return records, err
}

func (l *loose) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(writes) > l.Traits().GroupWrites {
		return 0, storage.ErrRefused
	}
	writes = slices.Clone(writes)
	for i := range writes {
		w := &writes[i]
		w.TTL = (w.TTL + time.Second - 1).Truncate(time.Second)
		if version, deleted := l.tombstones[w.Key]; deleted && w.Conditional {
			if w.Version != version {
				return 0, storage.ErrConflict
			}
			w.Version = 0
		}
	}
	version, err := l.Backend.Commit(ctx, writes)
	if err != nil {
		return 0, err
	}
	for _, w := range writes {
		delete(l.tombstones, w.Key)
		if w.Delete {
			l.tombstones[w.Key] = version
		}
	}
	return version, nil
}

func (l *loose) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	shards, err := l.Backend.Shards(ctx, table, name)
	return slices.Compact(append([]uint16{0}, shards...)), err
}

func (l *loose) Names(ctx context.Context, table storage.Table) ([]string, error) {
	names, err := l.Backend.Names(ctx, table)
	return slices.Compact(append([]string{""}, names...)), err
}

func (l *loose) Sweep(ctx context.Context) (time.Duration, error) {
	_, err := l.Backend.Sweep(ctx)
	return -1, err
}
