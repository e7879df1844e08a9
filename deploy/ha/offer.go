package ha

import (
	"context"
	"errors"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/wirev1"
)

// A holder that closes without HandOverOnClose deletes its record, and then offers the deployment to the group. A node
// that has called Deploy for it, and is not closing, makes the record again. So a deployment lasts while a node that
// wants it does, and a group whose nodes all close leaves no record behind.

// want notes that this node has asked for the deployment with that key.
func (g *Group) want(key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wanted[key] = time.Now()
}

// forgetEnded drops the wishes for deployments that have had no record for two leases.
func (g *Group) forgetEnded(hasRecord func(key string) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key := range g.wanted {
		if hasRecord(key) {
			g.wanted[key] = time.Now()
		}
	}
	maps.DeleteFunc(g.wanted, func(_ string, seen time.Time) bool { return time.Since(seen) > 2*g.leaseTime })
}

// offer tells the group of a deployment that this node's close has ended.
func (g *Group) offer(d *wirev1.Deployment) {
	data, err := proto.Marshal(d)
	if err == nil {
		err = g.store.conn.Publish(g.changes, data)
	}
	if err == nil {
		limit, cancel := g.attempt(context.Background())
		defer cancel()
		err = g.store.conn.FlushWithContext(limit)
	}
	if err != nil {
		g.rt.Logger.Warn("a failover deployment could not be offered to other nodes, and has ended", "verticle", string(d.GetName()), "error", err)
	}
}

// considerOffer takes an offered deployment up, in the background, if this node wants it.
func (g *Group) considerOffer(data []byte) {
	d := &wirev1.Deployment{}
	if len(data) == 0 || proto.Unmarshal(data, d) != nil {
		return
	}
	key := g.store.recordKey(string(d.GetName()))
	g.mu.Lock()
	_, isWanted := g.wanted[key]
	g.mu.Unlock()
	if isWanted {
		g.spawn(func() { g.recreate(key, d) })
	}
}

// recreate runs the deployment here, unless another node has been quicker. A close does not cut its write short,
// which could leave a record that nobody ends.
func (g *Group) recreate(key string, d *wirev1.Deployment) {
	limit, cancel := context.WithTimeout(context.Background(), g.leaseTime)
	defer cancel()
	var l *lease
	err := g.persist(limit, func(ctx context.Context) (bool, error) {
		if g.rt.Closing() {
			return true, nil
		}
		existing, err := g.store.read(ctx, key)
		if errors.Is(err, ErrNotDeployed) {
			l, err = g.establish(ctx, existing, d, false)
		}
		return err == nil, err
	})
	if err != nil {
		g.rt.Logger.Error("a failover deployment could not be taken over from a node that closed", "verticle", string(d.GetName()), "error", err)
	}
	if l != nil {
		l.wasOffered = true
		l.hold()
	}
}
