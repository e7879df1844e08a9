package storeclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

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

// watcher is what a client knows of other leases. Only open and then the watch goroutine write it, under mu.
type watcher struct {
	mu     sync.Mutex
	leases map[string]*watched

	distrust atomic.Int32 // if positive, the rounds for which the bus is still not believed
}

type watched struct {
	writer  *storev1.Writer
	version uint64
	rounds  int  // for which the record has been as it is
	known   bool // the bus has had its node. One that it never had may be in another cluster, or in none
}

func (w *watcher) holds(lease string) (holds, seen bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	other := w.leases[lease]
	return other != nil && !other.writer.GetRevoked(), other != nil
}

// watch runs until the client closes.
func (c *Client) watch() {
	rounds := time.NewTimer(renewEvery)
	defer rounds.Stop()
	interrupted := make(chan struct{}, 1)
	if c.peers != nil {
		defer c.peers.Interruptions.Add(func(node string, _ error) {
			if node == "" {
				c.watcher.distrust.Store(reconnectRounds)
			}
			select {
			case interrupted <- struct{}{}:
			default:
			}
		})()
	}
	for failing := false; c.ctx.Err() == nil; {
		var probe <-chan time.Time
		if c.peers != nil {
			probe = time.After(probeEvery)
		}
		var err error
		select {
		case <-rounds.C:
			if err = c.round(); err != nil && !failing && c.ctx.Err() == nil {
				c.rt.Logger.Warn("this node's lease on the store could not be renewed", "error", err)
			}
			rounds.Reset(renewEvery)
			failing = err != nil
		case <-probe:
			c.probe()
			c.revokeLost()
		case <-interrupted:
			c.revokeLost()
		case <-c.ctx.Done():
		}
	}
}

func (c *Client) round() error {
	if err := c.Commit(c.ctx); err != nil {
		return err
	}
	if err := c.readWriters(); err != nil {
		return err
	}
	if c.watcher.distrust.Load() > 0 {
		c.watcher.distrust.Add(-1)
	}
	for lease, other := range c.watcher.leases {
		switch revoked := other.writer.GetRevoked(); {
		case !revoked && other.rounds >= silentRounds:
			c.revoke(lease, other, "it has been silent")
		case revoked && other.rounds >= keptRounds:
			// Its clock lives on in this node's record. If this fails, the next round tries again.
			_ = c.CommitBookkeeping(c.ctx, storage.Delete(records.WriterKey(lease)))
		}
	}
	return nil
}

// readWriters brings the watcher up to date with the store, and counts a round.
func (c *Client) readWriters() error {
	leases := map[string]*watched{}
	for rest, more := records.Writers, true; more; {
		page, err := retry(c, func(ctx context.Context) (storage.Page, error) { return c.backend.Scan(ctx, rest, pageBytes) })
		if err != nil {
			return err
		}
		for _, e := range page.Entries {
			rest = rest.After(e.Key)
			if c.Lease() != nil && e.Key.ID == c.Lease().ID {
				continue
			}
			if leases[e.Key.ID], err = c.afterRound(e); err != nil {
				return err
			}
		}
		more = page.More
	}
	c.setLeases(leases)
	return nil
}

// afterRound returns what is known of a lease once a round has read its record.
func (c *Client) afterRound(e storage.Entry) (*watched, error) {
	last := c.watcher.leases[e.Key.ID]
	if last != nil && last.writer.GetRevoked() { // the record will never change, though a read may lag
		last.rounds++
		return last, nil
	}
	writer, err := c.decodeWriter(e.Key.ID, e.Record)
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

// setLeases tells LeaseChanges if one that held no longer does.
func (c *Client) setLeases(leases map[string]*watched) {
	w, ended := &c.watcher, false
	for lease, last := range w.leases {
		ended = ended || !last.writer.GetRevoked() && (leases[lease] == nil || leases[lease].writer.GetRevoked())
	}
	w.mu.Lock()
	w.leases = leases
	w.mu.Unlock()
	if ended {
		c.leasesChanged()
	}
}
