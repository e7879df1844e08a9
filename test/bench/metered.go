package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// storeMeter counts what runtimes ask of their store. Any goroutine may use it.
type storeMeter struct {
	reads, commits atomic.Int64
	lastChange     atomic.Pointer[time.Time] // when the last commit of an entity returned
}

func (m *storeMeter) wrap(kept store.Store) store.Store {
	return storage.AsStore(meteredBackend{kept.Backend(), m})
}

type meteredBackend struct {
	storage.Backend
	meter *storeMeter
}

func (b meteredBackend) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	b.meter.reads.Add(int64(len(keys)))
	return b.Backend.Get(ctx, keys)
}

func (b meteredBackend) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	b.meter.reads.Add(1)
	return b.Backend.Keys(ctx, r)
}

func (b meteredBackend) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	b.meter.reads.Add(1)
	return b.Backend.Scan(ctx, r, maxBytes)
}

func (b meteredBackend) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	b.meter.reads.Add(1)
	return b.Backend.Shards(ctx, table, name)
}

func (b meteredBackend) Names(ctx context.Context, table storage.Table) ([]string, error) {
	b.meter.reads.Add(1)
	return b.Backend.Names(ctx, table)
}

func (b meteredBackend) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	b.meter.commits.Add(1)
	changesEntity := slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key.Table == storage.Entities })
	version, err := b.Backend.Commit(ctx, writes)
	if changesEntity {
		now := time.Now()
		b.meter.lastChange.Store(&now)
	}
	return version, err
}
