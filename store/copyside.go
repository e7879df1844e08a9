package store

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	pageSize  = 4096
	pageBytes = 16 << 20
	// silence is longer than nodes give each other to renew a lease.
	silence    = 6 * time.Second
	leasesPoll = 250 * time.Millisecond
)

// side is the source or the destination of a copy.
type side struct {
	storage.Backend
	role string
}

func (s side) unreadable(err error) error { return fmt.Errorf("reading the %s: %w", s.role, err) }

// survey is a store's own records, at a time when no node was using it.
type survey struct {
	meta, marker storage.Record
	format       uint32
	writers      writers
}

// writers describes the leases. Every commit of a runtime changes one of the versions.
type writers struct {
	versions map[string]uint64
	clock    uint64 // the greatest
	anyHolds bool
}

func (s side) survey(ctx context.Context) (*survey, error) {
	writers, err := s.readWriters(ctx)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); writers.anyHolds && time.Since(began) < silence; {
		if err := core.Sleep(ctx, leasesPoll); err != nil {
			return nil, err
		}
		if err := s.checkUnused(ctx, writers); err != nil {
			return nil, err
		}
	}
	found, err := s.Get(ctx, []storage.Key{records.MetaKey, records.CopyingKey})
	if err != nil {
		return nil, s.unreadable(err)
	}
	meta, err := records.DecodeMetaOf(s.role, found[0].Value) // a newer format may need more than its records copied
	if err != nil {
		return nil, err
	}
	return &survey{meta: found[0], marker: found[1], format: meta.GetFormat(), writers: writers}, nil
}

// checkUnused fails if any runtime has committed since the writers were as before.
func (s side) checkUnused(ctx context.Context, before writers) error {
	now, err := s.readWriters(ctx)
	if err == nil && !maps.Equal(now.versions, before.versions) {
		return fmt.Errorf("a node is using the %s: stop every node, and copy again", s.role)
	}
	return err
}

func (s side) readWriters(ctx context.Context) (writers, error) {
	if err := s.catchUp(ctx); err != nil {
		return writers{}, err
	}
	all := writers{versions: map[string]uint64{}}
	err := s.eachRecord(ctx, records.Writers.Partition, func(e storage.Entry) error {
		writer, err := records.DecodeWriter(e.Key.ID, e.Value)
		if err != nil {
			return s.unreadable(err)
		}
		all.versions[e.Key.ID] = e.Version
		all.clock = max(all.clock, writer.GetClock())
		all.anyHolds = all.anyHolds || e.Key.ID != records.SoleWriter && !writer.GetRevoked()
		return nil
	})
	return all, err
}

// catchUp makes reads see what others have committed, by a commit that deletes nothing.
func (s side) catchUp(ctx context.Context) error {
	if !s.Traits().Lags {
		return nil
	}
	if _, err := s.Commit(ctx, records.CatchUp()); err != nil {
		return fmt.Errorf("making sure that reads of the %s are current: %w", s.role, err)
	}
	return nil
}

// eachPartition gives visit the partitions of some tables, until it fails.
func (s side) eachPartition(ctx context.Context, tables []storage.Table, visit func(storage.Partition) error) error {
	for _, table := range tables {
		names, err := s.Names(ctx, table)
		if err != nil {
			return s.unreadable(err)
		}
		for _, name := range names {
			shards, err := s.Shards(ctx, table, name)
			if err != nil {
				return s.unreadable(err)
			}
			for _, shard := range shards {
				if err := visit(storage.Partition{Table: table, Name: name, Shard: shard}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// eachRecord gives visit all the records of a partition, until it fails.
func (s side) eachRecord(ctx context.Context, p storage.Partition, visit func(storage.Entry) error) error {
	for r := (storage.Range{Partition: p, Limit: pageSize}); ctx.Err() == nil; { // a local store does not look at ctx
		page, err := s.Scan(ctx, r, pageBytes)
		if err != nil {
			return s.unreadable(err)
		}
		for _, e := range page.Entries {
			if err := visit(e); err != nil {
				return err
			}
			r = r.After(e.Key)
		}
		if !page.More {
			return nil
		}
	}
	return ctx.Err()
}

// eachPage gives visit all the keys of some tables, until it fails. No page is empty. It reads no values, so that a
// damaged one can still be deleted.
func (s side) eachPage(ctx context.Context, tables []storage.Table, visit func([]storage.Key) error) error {
	return s.eachPartition(ctx, tables, func(p storage.Partition) error { return s.eachPageOf(ctx, p, visit) })
}

func (s side) eachPageOf(ctx context.Context, p storage.Partition, visit func([]storage.Key) error) error {
	for r := (storage.Range{Partition: p, Limit: pageSize}); ctx.Err() == nil; { // a local store does not look at ctx
		keys, err := s.Keys(ctx, r)
		if err != nil {
			return s.unreadable(err)
		} else if len(keys) == 0 {
			return nil
		}
		r = r.After(keys[len(keys)-1])
		if err := visit(keys); err != nil || len(keys) < pageSize {
			return err
		}
	}
	return ctx.Err()
}
