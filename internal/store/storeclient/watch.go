package storeclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// On a shared store each client renews its lease and reads the others', once a round. A lease is revoked when its
// record has stayed the same for some rounds, or when the bus has lost its node. Either may be a mistake, and costs
// only a move: the revocation is a compare-and-set of the very record on which each of the holder's commits depends.
//
// A round needs a commit of this node's own, so no silence is counted while the store is down or this process is frozen.
const (
	renewEvery   = time.Second
	silentRounds = 5
	// probeEvery is how often the bus is asked to try the other nodes.
	probeEvery = 200 * time.Millisecond
	// reconnectRounds is how long the bus is not believed after this node's own connection was down, when the others
	// are likely to be reconnecting too.
	reconnectRounds = 3
	// keptRounds is how long a revoked record is kept, so that its writer can find out how its last commit ended.
	keptRounds = 600
)

// watcher renews a client's shared lease, and knows the other nodes' leases.
//
// Only open and then the watch goroutine write leases, under mu, and so they read it without. Other goroutines read
// only an entry's writer, which never changes. Each round reads every record anew, so what one round misses or fails
// to revoke the next makes up for.
type watcher struct {
	link      *link
	clock     *clock
	peers     *peers.Peers // nil outside a cluster
	changes   *container.Hooks[func()]
	own       *sharedLease
	reader    *reader
	committer *committer
	formats   *formats

	mu     sync.Mutex
	leases map[string]*watched
	older  []string // see Client.OlderNodes; it is written with leases

	distrust atomic.Int32 // if positive, the rounds for which the bus is still not believed
}

type watched struct {
	writer  *storev1.Writer
	version uint64
	rounds  int  // for which the record has been as it is
	known   bool // the bus has had its node. One that it never had may be in another cluster, or in none
}

// holds reports whether another lease than the current one may still commit.
func (w *watcher) holds(ctx context.Context, lease string) (bool, error) {
	known := w.writerOf(lease)
	if known != nil {
		return !known.GetRevoked(), nil
	}
	record, err := w.reader.Get(ctx, records.WriterKey(lease))
	if err == nil && !record.Found && w.link.traits.Lags { // the lease may be too new for this node's view
		if err = w.committer.CatchUp(ctx); err == nil {
			record, err = w.reader.Get(ctx, records.WriterKey(lease))
		}
	}
	if err != nil {
		return false, err
	}
	writer, err := w.clock.observeWriter(lease, record)
	return err == nil && record.Found && !writer.GetRevoked(), err
}

// writerOf returns nil for a lease that the last round did not find.
func (w *watcher) writerOf(lease string) *storev1.Writer {
	w.mu.Lock()
	defer w.mu.Unlock()
	other := w.leases[lease]
	if other == nil {
		return nil
	}
	return other.writer
}

// watch runs until the client closes.
func (w *watcher) watch() {
	rounds := time.NewTimer(renewEvery)
	defer rounds.Stop()
	interrupted := make(chan struct{}, 1)
	if w.peers != nil {
		defer w.peers.Interruptions.Add(func(node string, _ error) {
			if node == "" {
				w.distrust.Store(reconnectRounds)
			}
			select {
			case interrupted <- struct{}{}:
			default:
			}
		})()
	}
	for failing := false; w.link.ctx.Err() == nil; {
		var probe <-chan time.Time
		if w.peers != nil {
			probe = time.After(probeEvery)
		}
		var err error
		select {
		case <-rounds.C:
			if err = w.round(); err != nil && !failing && w.link.ctx.Err() == nil {
				w.link.rt.Logger.Warn("this node's lease on the store could not be renewed", "error", err)
			}
			rounds.Reset(renewEvery)
			failing = err != nil
		case <-probe:
			w.probe()
			w.revokeLost()
		case <-interrupted:
			w.revokeLost()
		case <-w.link.ctx.Done():
		}
	}
}

func (w *watcher) round() error {
	if err := w.committer.commitVital(); err != nil {
		return err
	}
	if err := w.readWriters(); err != nil {
		return err
	}
	if w.distrust.Load() > 0 {
		w.distrust.Add(-1)
	}
	for lease, other := range w.leases {
		switch revoked := other.writer.GetRevoked(); {
		case !revoked && other.rounds >= silentRounds:
			w.revoke(lease, other, "it has been silent")
		case revoked && other.rounds >= keptRounds:
			// Its clock lives on in this node's record. If this fails, the next round tries again.
			_ = w.committer.commitVital(storage.Delete(records.WriterKey(lease)))
		}
	}
	return w.readFormat()
}

// readWriters brings the watcher up to date with the store, and counts a round.
func (w *watcher) readWriters() error {
	leases := map[string]*watched{}
	for rest, more := records.Writers, true; more; {
		page, err := w.link.scan(rest)
		if err != nil {
			return err
		}
		for _, e := range page.Entries {
			rest = rest.After(e.Key)
			if e.Key.ID == w.own.current().ID {
				continue
			}
			if leases[e.Key.ID], err = w.afterRound(e); err != nil {
				return err
			}
		}
		more = page.More
	}
	w.setLeases(leases)
	return nil
}

// afterRound returns what is known of a lease once a round has read its record.
func (w *watcher) afterRound(e storage.Entry) (*watched, error) {
	last := w.leases[e.Key.ID]
	if last != nil && last.writer.GetRevoked() { // the record will never change, though a read may lag
		last.rounds++
		return last, nil
	}
	writer, err := w.clock.observeWriter(e.Key.ID, e.Record)
	if err != nil {
		return nil, err
	}
	other := &watched{writer: writer, version: e.Version}
	if last != nil {
		other.known = last.known
		if last.version == other.version {
			other.rounds = last.rounds + 1
		}
	}
	return other, nil
}

// setLeases tells LeaseChanges if a lease that held no longer does.
func (w *watcher) setLeases(leases map[string]*watched) {
	ended := false
	for lease, last := range w.leases {
		ended = ended || !last.writer.GetRevoked() && (leases[lease] == nil || leases[lease].writer.GetRevoked())
	}
	older := olderNodes(leases)
	w.mu.Lock()
	w.leases = leases
	w.older = older
	w.mu.Unlock()
	if ended {
		tell(w.changes)
	}
}
