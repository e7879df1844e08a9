package storeclient

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Lease is the client's right to commit. On an exclusive store it lasts as long as the runtime. On any other, a
// node that takes this one for dead may revoke it, and the client then takes a new one.
type Lease struct {
	// ID is random.
	ID string
	// Context ends once the lease is known to be over.
	Context context.Context

	end context.CancelFunc

	// The committer owns these.
	key     storage.Key
	version uint64          // of its record
	commits uint64          // the number of the last commit that was tried
	initial []storage.Write // what a new store needs, which goes with the first commit
}

// Lease returns the current one.
func (c *Client) Lease() *Lease { return c.lease.Load() }

func (c *Client) newLease() *Lease {
	l := &Lease{ID: rand.Text()}
	l.Context, l.end = context.WithCancel(c.ctx)
	l.key = records.WriterKey(l.ID)
	if c.traits.Exclusive {
		l.key.ID = records.SoleWriter
	}
	return l
}

// Holds reports whether a lease, of this node or another, may still commit. Once it is false it stays so. It may be
// true for a second after the lease has ended, and then LeaseChanges are told.
func (c *Client) Holds(ctx context.Context, lease string) (bool, error) {
	if own := lease == c.Lease().ID; own || c.traits.Exclusive {
		return own, nil
	}
	if holds, seen := c.watcher.holds(lease); seen {
		return holds, nil
	}
	record, err := c.Get(ctx, records.WriterKey(lease))
	if err == nil && !record.Found && c.traits.Lags { // it may be too new for this node's view
		if err = c.CatchUp(ctx); err == nil {
			record, err = c.Get(ctx, records.WriterKey(lease))
		}
	}
	if err != nil {
		return false, err
	}
	writer, err := c.decodeWriter(lease, record)
	return err == nil && record.Found && !writer.GetRevoked(), err
}

// decodeWriter also observes the writer's clock, since this node may be the one that goes on with its work.
func (c *Client) decodeWriter(lease string, record storage.Record) (*storev1.Writer, error) {
	writer, err := records.DecodeWriter(lease, record.Value)
	if err != nil {
		return nil, err
	}
	c.Observe(writer.GetClock())
	return writer, nil
}

// replaceLease follows the discovery that a lease is over. Only the committer calls it.
func (c *Client) replaceLease(old *Lease) {
	if c.leaving.Load() {
		c.cancel()
		return
	}
	c.rt.Logger.Warn("another node has taken this one for dead, and has its keys and locks; it joins anew")
	old.end()
	c.lease.Store(c.newLease())
	c.leasesChanged()
}

func (c *Client) leasesChanged() {
	for _, tell := range c.LeaseChanges.List() {
		(*tell)()
	}
}

// leave revokes the client's own lease, so that nobody has to wait out its silence. If it cannot, they do.
func (c *Client) leave(limit context.Context) {
	limit, cancel := context.WithTimeout(limit, renewEvery)
	defer cancel()
	c.leaving.Store(true)
	_ = c.Commit(limit)
}

// contact is a time in which the client's commits have followed each other too closely for it to be taken for dead.
type contact struct {
	ctx   context.Context
	timer *time.Timer // which ends ctx
}

// Contact returns a context that ends with the lease, and also once the client has been out of touch with the store
// for so long that it may have lost the lease without knowing.
func (c *Client) Contact() context.Context {
	if current := c.contact.Load(); current != nil {
		return current.ctx
	}
	return c.Lease().Context
}

// noteContact follows each commit that succeeds on a shared store.
func (c *Client) noteContact(l *Lease) {
	const lasts = silentRounds * renewEvery
	current := c.contact.Load()
	if current != nil && current.timer.Stop() && current.ctx.Err() == nil {
		current.timer.Reset(lasts)
		return
	}
	ctx, cancel := context.WithCancel(l.Context)
	c.contact.Store(&contact{ctx, c.rt.AfterFunc(lasts, cancel)})
}
