package entity

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// clearPage is how many keys are read at a time.
const clearPage = 1024

// clear removes the records of the round's stale projections, and then those from their ledgers. An index is not stored
// by shard, so it is read once for all the shards in which it is stale.
func (r *round) clear(ctx std.Context) (err error) {
	var indexes []string
	byIndex := map[string]map[uint16]job{}
	for _, j := range r.jobs {
		id := j.projection.ID
		switch {
		case !j.isStale:
		case j.projection.IsFeed:
			err = errors.Join(err, r.clearFeed(ctx, j))
		case byIndex[id] == nil:
			indexes = append(indexes, id)
			byIndex[id] = map[uint16]job{j.shard.id.Index: j}
		default:
			byIndex[id][j.shard.id.Index] = j
		}
	}
	for _, id := range indexes {
		err = errors.Join(err, r.clearIndex(ctx, id, byIndex[id]))
	}
	return err
}

func (r *round) clearFeed(ctx std.Context, j job) error {
	err := r.eachPage(ctx, j.shard.id.Changes(j.projection.ID), func(keys []storage.Key) { r.remove(j, keys) })
	if err == nil {
		err = r.await(ctx)
	}
	if err == nil {
		j.noteCleared()
	}
	return err
}

func (r *round) clearIndex(ctx std.Context, id string, jobs map[uint16]job) error {
	parts, err := r.kind.client.Shards(ctx, storage.Indexes, r.kind.name)
	for i := 0; err == nil && i < len(parts); i++ {
		err = r.eachPage(ctx, records.IndexPart(r.kind.name, id, parts[i]), func(keys []storage.Key) { r.removeEntries(jobs, keys) })
	}
	if err == nil {
		err = r.await(ctx)
	}
	if err != nil {
		return err
	}
	for _, j := range jobs {
		j.noteCleared()
	}
	return nil
}

func (r *round) removeEntries(jobs map[uint16]job, entries []storage.Key) {
	var byShard [records.ShardCount][]storage.Key
	for _, entry := range entries {
		_, key := records.ParsePosition(records.PositionOf(entry))
		shard := records.ShardOf(key)
		byShard[shard] = append(byShard[shard], entry)
	}
	for shard, keys := range byShard {
		j, isStale := jobs[uint16(shard)]
		if isStale && keys != nil {
			r.remove(j, keys)
		}
	}
}

func (r *round) eachPage(ctx std.Context, rest storage.Range, visit func([]storage.Key)) error {
	rest.Limit = clearPage
	for {
		keys, err := r.kind.client.Keys(ctx, rest)
		if err != nil || len(keys) == 0 {
			return err
		}
		visit(keys)
		if err = r.pace(ctx); err != nil || len(keys) < clearPage {
			return err
		}
		rest = rest.After(keys[len(keys)-1])
	}
}

// remove takes the shard's mutex, as does noteCleared. If it may not commit, the job no longer counts.
func (r *round) remove(j job, keys []storage.Key) {
	s := j.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.builds(j.ledger) || !j.ledger.Counts(j.projection, j.resets) {
		j.projection.Reset()
		return
	}
	writes := make([]storage.Write, len(keys))
	for i, key := range keys {
		writes[i] = storage.Delete(key)
	}
	r.submit(s, writes, func(error) {})
}

func (j job) noteCleared() {
	j.shard.mu.Lock()
	defer j.shard.mu.Unlock()
	if j.ledger.Counts(j.projection, j.resets) {
		j.ledger.Remove(j.projection.ID)
	}
}
