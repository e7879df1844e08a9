package entity

import (
	std "context"
	"slices"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/feed"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// A turn that changes a state also writes the indexes and feeds in its shard's ledger. Package ledger explains why none
// misses a change, and builder.go does the rest of their work.

// maxProjections is how many indexes a host may have, and how many feeds.
const maxProjections = 32

// projections is a durable shard's. Its mutex guards it.
type projections struct {
	ledger *ledger.Ledger // nil unless this node has the shard
	// feeds is the kind's list, as the ledger last followed it. Their queues are open.
	feeds    *[]registeredFeed
	followed bool
	// filledBy is the host that last had the chance to fill in what an index has left out.
	filledBy *host
}

// projected is what a commit has written of them.
type projected struct {
	ledger   *ledger.Ledger
	revision uint64 // of the ledger, if the commit has it
	queues   []*feed.Queue
	change   feed.Change
}

// declareProjections readies the store for those of a host that has not joined its kind yet.
func (h *host) declareProjections() error {
	if len(h.indexes) == 0 && len(h.feeds) == 0 {
		return nil
	}
	ctx := h.ctx.Public()
	err := h.kind.client.RequireFormat(ctx, records.ProjectionFormat)
	if err != nil || len(h.feeds) == 0 {
		return err
	}
	if err := h.kind.feeds.refresh(ctx); err != nil {
		return err
	}
	return h.kind.feeds.register(ctx)
}

// readLedgers returns one for each shard, and then reads the list of feeds. The caller has caught up with the store.
func (k *kind) readLedgers(ctx std.Context) (ledgers [records.ShardCount]*ledger.Ledger, _ error) {
	for i := range ledgers {
		ledgers[i] = new(ledger.Ledger)
	}
	if k.client.Traits().Exclusive && !k.client.Seals() { // a store of format 1 has none
		return ledgers, nil
	}
	err := eachLedger(ctx, k.client, k.name, func(entry storage.Entry, l *ledger.Ledger, damage error) {
		if damage != nil {
			k.warn("a shard's indexes and feeds are filled anew", "error", damage)
		}
		ledgers[records.ShardOfLedger(entry.Key)] = l
	})
	if err != nil {
		return ledgers, err
	}
	return ledgers, k.feeds.refresh(ctx)
}

// eachLedger visits those that the store has of a kind. One that is damaged comes as an empty one.
func eachLedger(ctx std.Context, client *storeclient.Client, kind string, visit func(_ storage.Entry, _ *ledger.Ledger, damage error)) error {
	for entry, err := range client.Range(ctx, records.Ledgers(kind)) {
		if err != nil {
			return err
		}
		l, damage := ledger.Decode(entry.Value)
		if damage != nil {
			l = ledger.Damaged()
		}
		visit(entry, l, damage)
	}
	return nil
}

// The caller of each of the shard's methods below holds its mutex.

// setLedger is given nil as the shard leaves this node.
func (s *shard) setLedger(l *ledger.Ledger) {
	for _, f := range s.followedFeeds() {
		f.queue.Close(s.id.Index)
	}
	s.projections = projections{ledger: l}
}

func (s *shard) followedFeeds() []registeredFeed {
	if s.projections.feeds == nil {
		return nil
	}
	return *s.projections.feeds
}

// followFeeds brings the ledger into line with the feeds that are registered.
func (s *shard) followFeeds() {
	own, current := &s.projections, s.kind.feeds.current.Load()
	if own.followed && own.feeds == current {
		return
	}
	before := s.followedFeeds()
	own.feeds = current
	own.followed = true
	for _, f := range before {
		if s.queueOf(f.id) == nil {
			f.queue.Close(s.id.Index)
		}
	}
	for _, p := range own.ledger.All() {
		if p.IsFeed && p.Stage != ledger.Stale && s.queueOf(p.ID) == nil {
			own.ledger.MakeStale(p)
		}
	}
	for _, f := range s.followedFeeds() {
		p := own.ledger.Find(f.id)
		f.queue.Open(s.id.Index, p != nil || own.ledger.WasDamaged())
		if p == nil || p.Stage == ledger.Stale || p.Began != f.since {
			own.ledger.BeginFeed(f.id, f.since)
		}
	}
}

// queueOf returns nil for a feed that has been dropped.
func (s *shard) queueOf(id string) *feed.Queue {
	feeds := s.followedFeeds()
	at := slices.IndexFunc(feeds, func(f registeredFeed) bool { return f.id == id })
	if at < 0 {
		return nil
	}
	return feeds[at].queue
}

// project adds to the commit of a turn that has changed the state, which is submitted before the mutex is unlocked.
func (s *shard) project(m *commit, state *durableState) {
	l, h := s.projections.ledger, m.turn.host
	defer state.places.advance()
	if l == nil { // the shard has been lost, and so the commit fails
		return
	}
	s.followFeeds()
	if len(l.All()) == 0 {
		return
	}
	key := m.turn.entity.key
	m.projected = &projected{ledger: l}
	x := change.Projected{State: state.record.State}
	for _, p := range l.All() {
		switch {
		case p.Stage == ledger.Stale:
		case p.IsFeed:
			x.Feeds = append(x.Feeds, p.ID)
			m.projected.queues = append(m.projected.queues, s.queueOf(p.ID))
		default:
			move, isKnown := state.places.moveIn(p, h)
			if isKnown {
				x.Moves = append(x.Moves, move)
			} else {
				l.MakeStale(p)
				s.kind.builder.begin()
			}
		}
		p.NoteWritten(key)
	}
	if x.Feeds != nil {
		x.Version = s.kind.client.Tick()
		m.projected.change = feed.Change{Key: key, Version: x.Version, State: x.State}
	}
	m.Writes = change.Project(s.id.At(key), m.Writes, &x)
	if !l.IsStored() {
		m.Writes, m.projected.revision = s.appendLedger(m.Writes)
	}
}

func (s *shard) appendLedger(writes []storage.Write) (_ []storage.Write, revision uint64) {
	record, revision := s.projections.ledger.Encode()
	return append(writes, storage.Put(s.id.Ledger(), record)), revision
}

// settleProjected follows the commit.
func (s *shard) settleProjected(p *projected, err error) {
	if err != nil {
		p.ledger.NoteFailure()
	} else {
		p.ledger.NoteStored(p.revision)
	}
	for _, queue := range p.queues {
		s.handChange(p.ledger, queue, p.change, err)
	}
}

// handChange is given the ledger under which the change was submitted, and the outcome of its commit.
func (s *shard) handChange(l *ledger.Ledger, to *feed.Queue, c feed.Change, err error) {
	if err != nil || l != s.projections.ledger {
		to.Doubt(s.id.Index)
	} else {
		to.Hand(s.id.Index, c)
	}
}
