package entity

import (
	std "context"
	"errors"
	"time"

	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// A kind's builder is the chore that fills its new indexes and feeds, and clears the stale ones. It works in rounds:
//
//  1. Each shard's ledger is brought into line with its host and the feeds, and is committed if it has work. Once that
//     has ended, so have the shard's earlier commits.
//  2. The records of what is stale are removed; see clear.go.
//  3. One batch is added to each projection that is filling; see fill.go.
//
// The next round stores the progress, so a crash or a move repeats at most one.

// maxBuilding is how many of the builder's writes may be on their way, ahead of turns' commits. One counts once more
// for each bytesPerWrite that it has.
const (
	maxBuilding   = 1024
	bytesPerWrite = 2 << 10
)

// job is one projection of one shard, as a round has found it.
type job struct {
	shard      *shard
	ledger     *ledger.Ledger
	host       *host
	projection *ledger.Projection // which only the shard's mutex lets it read, but for its ID and IsFeed
	isStale    bool
	resets     int
	after      string
}

// round belongs to the builder's goroutine, but for what says otherwise.
type round struct {
	kind    *kind
	jobs    []job
	commits executor.Latch
	writes  int   // of those commits
	err     error // of the first that has failed; the store's notifier writes it before commits opens
}

func (k *kind) initBuilder() {
	k.feeds.kind = k
	k.builder.registry = k.registry
	k.builder.do = k.build
	k.builder.warn = func(err error) { k.warn("indexes or feeds could not be built, and are tried again", "error", err) }
}

// beginBuild follows a change of hosts or of shards. A store of format 1 has nothing to build.
func (k *kind) beginBuild() {
	if k.client.Seals() {
		k.builder.begin()
	}
}

func (k *kind) build(ctx std.Context) (again time.Duration, _ error) {
	if !k.isHosted() && len(k.feeds.all()) == 0 {
		return 0, nil
	}
	failure := k.feeds.keep(ctx)
	r := &round{kind: k}
	for i := range k.shards {
		r.plan(&k.shards[i])
	}
	if err := r.await(ctx); err != nil {
		return 0, err
	}
	failure = errors.Join(failure, r.clear(ctx), r.fill(ctx), r.await(ctx))
	for _, f := range k.feeds.all() {
		failure = errors.Join(failure, f.queue.Survey(ctx))
	}
	if k.isHosted() && len(k.feeds.all()) > 0 {
		again = feedRenewal
	}
	if failure == nil && len(r.jobs) > 0 {
		k.builder.begin()
	}
	return again, failure
}

// plan takes the shard's mutex.
func (r *round) plan(s *shard) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.projections.ledger
	if !s.builds(l) {
		return
	}
	s.followFeeds()
	s.beginIndexes()
	planned := len(r.jobs)
	for _, p := range l.All() {
		if p.Stage == ledger.Stale || p.Stage == ledger.Filling && (p.IsFeed || s.host.indexFor(p) >= 0) {
			r.jobs = append(r.jobs, job{s, l, s.host, p, p.Stage == ledger.Stale, p.Resets, p.After})
		}
	}
	if len(r.jobs) == planned && l.IsStored() {
		return
	}
	writes, revision := s.appendLedger(nil)
	r.submit(s, writes, func(err error) {
		if err == nil {
			l.NoteStored(revision)
		}
	})
}

// builds reports whether the shard still has that ledger, and may commit for it. The caller holds its mutex, as does
// that of beginIndexes.
func (s *shard) builds(l *ledger.Ledger) bool {
	return l != nil && l == s.projections.ledger && s.state() == owned && s.host.delivers()
}

// beginIndexes begins those of the host's that the ledger lacks. A new host may be able to read the states that the
// last one had to leave out, and so fills such an index again.
func (s *shard) beginIndexes() {
	own := &s.projections
	isNewHost := own.filledBy != s.host
	own.filledBy = s.host
	for _, x := range s.host.indexes {
		p := own.ledger.Find(x.id)
		switch {
		case p != nil && p.Stage == ledger.Stale:
		case p != nil && s.host.indexFor(p) < 0:
			own.ledger.MakeStale(p)
		case p == nil || isNewHost && p.Skipping:
			own.ledger.BeginIndex(x.id, s.kind.client.Tick(), s.host.state.schema())
		}
	}
}

// refills reports whether the shard's host is to fill an index again that the store still shows as whole. A List that
// follows the host's start must not take the old entries meanwhile. It takes the shard's mutex.
func (s *shard) refills(stored *ledger.Projection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := &s.projections
	if !s.builds(own.ledger) || s.host.findIndex(stored.ID) < 0 {
		return false
	}
	p := own.ledger.Find(stored.ID)
	isAsStored := p != nil && p.Stage == ledger.Whole && p.Began == stored.Began
	return !isAsStored || s.host.indexFor(p) < 0 || p.Skipping && own.filledBy != s.host
}

// submit commits writes as a turn of the shard would, so that it does not move until they have ended. The caller holds
// its mutex, as does that of done.
func (r *round) submit(s *shard, writes []storage.Write, done func(error)) {
	chain := &storeclient.Chain{Lease: s.lease()}
	r.commits.Add(1)
	for i := range writes {
		r.writes += 1 + len(writes[i].Value)/bytesPerWrite
	}
	s.callBegun()
	s.kind.client.Submit(&storeclient.Change{Writes: writes, Chain: chain, Done: func(err error) {
		defer r.commits.Done()
		if r.err == nil {
			r.err = err
		}
		s.mu.Lock()
		defer s.unlockAndAnswer()
		done(err)
		s.callEnded()
	}})
}

// await waits for the commits so far.
func (r *round) await(ctx std.Context) error {
	if err := r.commits.Wait(ctx); err != nil {
		return err
	}
	r.writes = 0
	return r.err
}

// pace is await, if there are many.
func (r *round) pace(ctx std.Context) error {
	if r.writes < maxBuilding {
		return nil
	}
	return r.await(ctx)
}
