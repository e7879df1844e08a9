package entity

import (
	"cmp"
	std "context"
	"errors"
	"slices"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/feed"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A batch has up to so many entities, or about so many bytes of them.
const (
	fillEntities = 512
	fillBytes    = 2 << 20
)

// filling is one batch of one job.
type filling struct {
	job
	ledger.Batch
	found  []existing
	placed int // of those
}

// existing is an entity that has a state.
type existing struct {
	key   string
	state *storev1.State
	place records.Place // if the job is an index's
}

// fill adds a batch to each of the round's projections that is filling. One that fails holds up no other.
func (r *round) fill(ctx std.Context) (failure error) {
	if !slices.ContainsFunc(r.jobs, func(j job) bool { return !j.isStale }) {
		return nil
	}
	inhabited, err := r.kind.client.Shards(ctx, storage.Entities, r.kind.name)
	if err != nil {
		return err
	}
	for _, j := range r.jobs {
		if j.isStale {
			continue
		}
		f := &filling{job: j, Batch: ledger.Batch{Resets: j.resets, IsLast: true}}
		if slices.Contains(inhabited, j.shard.id.Index) {
			err = f.read(ctx)
			if err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
		}
		r.write(f)
		if err = r.pace(ctx); err != nil {
			return errors.Join(failure, err)
		}
	}
	return failure
}

func (f *filling) read(ctx std.Context) error {
	rest := f.shard.id.All(storage.Entities)
	rest.AfterID = f.after
	rest.Limit = fillEntities
	page, err := f.shard.kind.client.Scan(ctx, rest, fillBytes)
	if err != nil {
		return err
	}
	f.IsLast = !page.More
	for _, entry := range page.Entries {
		f.Last = entry.Key.ID
		stored, err := records.DecodeEntity(entry.Value)
		if err != nil {
			f.skip(entry.Key.ID, err)
		} else if stored.GetState() != nil {
			f.found = append(f.found, existing{key: entry.Key.ID, state: stored.GetState()})
		}
	}
	if f.projection.IsFeed || len(f.found) == 0 {
		return nil
	}
	for {
		err = f.host.apart(f.findPlaces)
		if !isPanic(err) {
			return err
		}
		f.skip(f.found[f.placed].key, err)
		f.placed++
	}
}

// findPlaces leaves nowhere a state that the host cannot read, so that it fails only its own key.
func (f *filling) findPlaces() error {
	index := f.host.indexes[f.host.findIndex(f.projection.ID)]
	for ; f.placed < len(f.found); f.placed++ {
		e := &f.found[f.placed]
		state, err := f.host.loadState(e.state)
		if err != nil && !isUnreadable(err) {
			return err
		}
		if err == nil {
			e.place, err = index.placeStored(state)
		}
		if err != nil {
			f.skip(e.key, err)
		}
	}
	return nil
}

func (f *filling) skip(key string, err error) {
	f.Skipped = true
	f.shard.kind.warn("an entity that cannot be read is left out of a new index or feed", "key", key, "error", err)
}

// write takes the shard's mutex.
func (r *round) write(f *filling) {
	s, p, l := f.shard, f.projection, f.ledger
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.builds(l) || !l.Counts(p, f.Resets) {
		return
	}
	var writes []storage.Write
	var changes []feed.Change
	for _, e := range f.found {
		if p.Written(e.key) {
			continue
		}
		x := change.Projected{Moves: []change.Move{{Index: p.ID, To: e.place}}}
		if p.IsFeed {
			x = change.Projected{Feeds: []string{p.ID}, Version: s.kind.client.Tick(), State: e.state}
			changes = append(changes, feed.Change{Key: e.key, Version: x.Version, State: e.state})
		}
		writes = change.Project(s.id.At(e.key), writes, &x)
	}
	queue := s.queueOf(p.ID)
	r.submit(s, writes, func(err error) {
		for _, c := range changes {
			s.handChange(l, queue, c, err)
		}
		if err == nil {
			l.Advance(p, f.Batch)
		}
	})
}
