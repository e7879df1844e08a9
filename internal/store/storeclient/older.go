package storeclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The leases of nodes that read an older format than the store has, or is to have.

// olderPoll is how often their records are read while a raising waits for them.
const olderPoll = 100 * time.Millisecond

// ErrOlderNode means that the store's format cannot be raised yet.
var ErrOlderNode = errors.New("a node of an older release is using the store")

// holdsBelow reports whether a lease holds, and its writer cannot read that format.
func holdsBelow(writer *storev1.Writer, format uint32) bool {
	return !writer.GetRevoked() && max(writer.GetFormat(), records.Format) < format
}

// awaitOlderNodes returns once no lease holds that reads less than format. Each such lease is either renewed, which is
// an error, or revoked by the watcher. A commit in the first round proves nothing: it may be a node's last.
func (c *Client) awaitOlderNodes(ctx context.Context, format uint32) error {
	if c.watcher == nil {
		return nil
	}
	versions := map[string]uint64{}
	for began := time.Now(); ; {
		waiting := false
		for e, err := range c.Records(ctx, storage.Writers, "") {
			if err != nil {
				return err
			}
			writer, err := records.DecodeWriter(e.Key.ID, e.Value)
			if err != nil {
				return err
			}
			if !holdsBelow(writer, format) {
				continue
			}
			last, seen := versions[e.Key.ID]
			if seen && last != e.Version && time.Since(began) > renewEvery {
				return olderNode(writer)
			}
			versions[e.Key.ID] = e.Version
			waiting = true
		}
		if !waiting {
			return nil
		}
		err := core.Sleep(ctx, olderPoll)
		if err != nil {
			return err
		}
	}
}

func olderNode(writer *storev1.Writer) error {
	who := "a process outside any cluster"
	if writer.GetNode() != "" {
		who = "node " + writer.GetNode()
	}
	return fmt.Errorf("%w: %s reads only format %d, as release 3dac072 does: upgrade or stop every such node first",
		ErrOlderNode, who, max(writer.GetFormat(), records.Format))
}

// OlderNodes returns the nodes of a cluster that had a lease in the last round, and cannot read a sealed record.
// The caller must not change the slice.
func (c *Client) OlderNodes() []string {
	if c.watcher == nil {
		return nil
	}
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	return c.watcher.older
}

func olderNodes(leases map[string]*watched) (nodes []string) {
	for _, other := range leases {
		if other.writer.GetNode() != "" && holdsBelow(other.writer, records.SealedFormat) {
			nodes = append(nodes, other.writer.GetNode())
		}
	}
	return nodes
}

// EvictIfOlder revokes a lease whose node cannot read a sealed record, and so would never give up its shards. It fails
// with storage.ErrConflict if that node has committed meanwhile. The caller has read a record that lists the lease.
func (c *Client) EvictIfOlder(ctx context.Context, lease string) error {
	if c.watcher == nil || lease == c.Lease().ID {
		return nil
	}
	known := c.watcher.writerOf(lease)
	if known != nil && !holdsBelow(known, records.SealedFormat) {
		return nil
	}
	err := c.CatchUp(ctx)
	if err != nil {
		return err
	}
	key := records.WriterKey(lease)
	record, err := c.Get(ctx, key)
	if err != nil || !record.Found {
		return err
	}
	writer, err := c.observeWriter(lease, record)
	if err != nil || !holdsBelow(writer, records.SealedFormat) {
		return err
	}
	writer.Revoked = true
	err = c.CommitBookkeeping(ctx, storage.Put(key, records.Encode(writer)).If(record.Version))
	if errors.Is(err, storage.ErrConflict) {
		return fmt.Errorf("%w: %w", olderNode(writer), err)
	}
	if err == nil {
		c.link.rt.Logger.Warn("a node of an older release cannot read the store's format, and loses its keys and locks; stop it",
			"node", writer.GetNode())
	}
	return err
}
