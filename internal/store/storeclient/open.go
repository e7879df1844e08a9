package storeclient

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// open may be tried again after a failure. Nothing else uses the client until it has succeeded.
func (c *Client) open() error {
	if c.backend == nil {
		backend, err := c.peers.OpenStore(c.ctx)
		if err != nil {
			return err
		}
		c.backend = backend
		c.rt.Go(role, func() {
			<-c.ctx.Done()
			closeBackend(c.rt, backend)
		})
	}
	open := c.openShared
	if c.traits = c.backend.Traits(); c.traits.Exclusive {
		open = c.openExclusive
	}
	if err := open(); err != nil {
		return err
	}
	c.sweepIn(0)
	return nil
}

// readMeta returns a new record, and the write that would store it, if the store has none.
func (c *Client) readMeta() (*storev1.Meta, []storage.Write, error) {
	found, err := c.get([]storage.Key{records.MetaKey, records.CopyingKey})
	if err != nil {
		return nil, nil, err
	}
	meta, err := records.DecodeMeta(found[0].Value)
	switch {
	case found[1].Found:
		return nil, nil, errors.New("a copy into the store has not finished: run it again")
	case err != nil:
		return nil, nil, err
	case found[0].Found:
		return meta, nil, nil
	}
	meta = &storev1.Meta{Format: records.Format, Id: rand.Text()}
	return meta, []storage.Write{storage.Put(records.MetaKey, records.Encode(meta)).If(found[0].Version)}, nil
}

// openExclusive writes nothing, so that a store on a full disk can still be read.
func (c *Client) openExclusive() (err error) {
	l := c.newLease()
	if _, l.initial, err = c.readMeta(); err != nil {
		return err
	}
	found, err := c.get([]storage.Key{l.key})
	if err != nil {
		return err
	}
	writer, err := c.decodeWriter(l.key.ID, found[0])
	if err != nil {
		return err
	}
	l.version, l.commits = found[0].Version, writer.GetCommit()
	c.lease.Store(l)
	return nil
}

func (c *Client) openShared() error {
	id, err := c.sharedID()
	if err != nil {
		return err
	}
	if c.peers != nil {
		other, err := c.peers.AnnounceStore(c.ctx, id, true)
		if other != "" {
			err = fmt.Errorf("node %s of this cluster uses another store: give every node the same", other)
		}
		if err != nil {
			_, _ = c.peers.AnnounceStore(c.ctx, id, false) // which cannot fail
			return err
		}
	}
	// The first stamp must follow those of every earlier writer.
	if err := c.readWriters(); err != nil {
		return err
	}
	c.lease.Store(c.newLease())
	c.rt.Go(role, c.watch)
	return nil
}

// sharedID returns the store's id. Of the nodes that find a new store at once, one gives it its own.
func (c *Client) sharedID() (string, error) {
	for tries := 1; ; tries++ {
		meta, create, err := c.readMeta()
		if err != nil || create == nil {
			return meta.GetId(), err
		}
		ctx, cancel := c.callContext()
		_, err = c.backend.Commit(ctx, create)
		cancel()
		if !c.mayRetry(err, tries) {
			return meta.GetId(), err
		}
	}
}
