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
	l := c.link
	if l.backend == nil {
		backend, err := c.peers.OpenStore(l.ctx)
		if err != nil {
			return err
		}
		l.attach(backend)
		l.rt.Go(role, func() {
			<-l.ctx.Done()
			closeBackend(l.rt, backend)
		})
	}
	open := c.openShared
	if l.traits.Exclusive {
		open = c.openExclusive
	}
	if err := open(); err != nil {
		return err
	}
	c.opened.Store(true)
	c.sweeper.sweepIn(0)
	return nil
}

func (c *Client) openExclusive() error {
	meta, initial, err := readMeta(c.link)
	if err != nil {
		return err
	}
	c.formats.note(meta.GetFormat())
	sole, err := takeSoleLease(c.link, &c.clock, initial)
	if err != nil {
		return err
	}
	c.lease = sole
	c.committer = newCommitter(c.link, sole, c.sweeper)
	return nil
}

func (c *Client) openShared() error {
	meta, err := sharedMeta(c.link)
	if err != nil {
		return err
	}
	c.formats.note(meta.GetFormat())
	if err := c.announce(meta.GetId()); err != nil {
		return err
	}
	shared := &sharedLease{link: c.link, clock: &c.clock, peers: c.peers, changes: &c.LeaseChanges}
	shared.begin()
	c.lease = shared
	c.committer = newCommitter(c.link, shared, c.sweeper)
	c.watcher = &watcher{
		link: c.link, clock: &c.clock, peers: c.peers, changes: &c.LeaseChanges,
		own: shared, reader: c.reader, committer: c.committer, formats: &c.formats,
	}
	// The first stamp must follow those of every earlier writer.
	if err := c.watcher.readWriters(); err != nil {
		return err
	}
	if c.peers != nil {
		c.takePlace(shared)
	}
	c.link.rt.Go(role, c.watcher.watch)
	return nil
}

// announce fails if a node of the cluster uses a store with another id.
func (c *Client) announce(id string) error {
	if c.peers == nil {
		return nil
	}
	other, err := c.peers.AnnounceStore(c.link.ctx, id, true)
	if other != "" {
		err = fmt.Errorf("node %s of this cluster uses another store: give every node the same", other)
	}
	if err != nil {
		_, _ = c.peers.AnnounceStore(c.link.ctx, id, false) // which cannot fail
	}
	return err
}

// readMeta returns a new record, and the write that would store it, if the store has none.
func readMeta(l *link) (*storev1.Meta, []storage.Write, error) {
	found, err := l.get(records.MetaKey, records.CopyingKey)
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

// sharedMeta returns the store's own record. Of the nodes that find a new store at once, one gives it its id.
func sharedMeta(l *link) (*storev1.Meta, error) {
	for tries := 1; ; tries++ {
		meta, create, err := readMeta(l)
		if err != nil || create == nil {
			return meta, err
		}
		_, err = l.tryCommit(create)
		if errors.Is(err, storage.ErrConflict) && l.traits.Lags {
			_, _ = l.tryCommit(records.CatchUp()) // so that the next read finds the other node's; else it conflicts again
		}
		if !l.mayRetry(err, tries) {
			return meta, err
		}
	}
}
