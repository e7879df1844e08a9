package ha

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// Without HandOverOnClose, a deployment outlasts its holder's close only if another live node has called Deploy for it.
// Such a node listens on a subject for that name, and the closing holder asks there. Given an answer it frees the
// lease, and otherwise it deletes the record. So the record is never absent while the deployment lives.
//
// Whoever has answered may close before it has started the deployment. So a node's last step is to ask about each free
// record that it has wanted, and to delete that if nobody answers.

// wishes are the deployments that this node has called Deploy for. mu guards the fields but for asks.
type wishes struct {
	asks chan *nats.Msg // the questions of closing holders

	mu        sync.Mutex
	byName    map[string]*wish
	withdrawn bool // the node is closing, and its subscriptions have ended
}

type wish struct {
	sub  *nats.Subscription
	seen time.Time // when the group last had the deployment
}

func newWishes() *wishes {
	return &wishes{asks: make(chan *nats.Msg, maxAsks), byName: map[string]*wish{}}
}

// maxAsks is how many questions may wait. One that is dropped is asked again.
const maxAsks = 1024

func (g *Group) wishSubject(name string) string { return g.changes + ".wanted." + token(name) }

// want has this node answer for a deployment. The server has the subscription before any later call of this node's.
func (g *Group) want(name string) error {
	w := g.wishes
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.withdrawn {
		return nil
	}
	if w.byName[name] == nil {
		sub, err := g.store.conn.ChanSubscribe(g.wishSubject(name), w.asks)
		if err != nil {
			return err
		}
		w.byName[name] = &wish{sub: sub}
	}
	w.byName[name].seen = time.Now()
	return nil
}

// forgetEnded drops the wishes for deployments that have had no record for two leases.
func (g *Group) forgetEnded(recordKeys map[string]bool) {
	w := g.wishes
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, wish := range w.byName {
		switch {
		case recordKeys[g.store.recordKey(name)]:
			wish.seen = time.Now()
		case time.Since(wish.seen) > 2*g.leaseTime:
			_ = wish.sub.Unsubscribe() // it fails only if the connection has closed
			delete(w.byName, name)
		}
	}
}

// withdraw ends the subscriptions, for good. Each lease of a closing node calls it, and only the first has work to do.
func (w *wishes) withdraw() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.withdrawn {
		return
	}
	w.withdrawn = true
	for _, wish := range w.byName {
		_ = wish.sub.Unsubscribe() // it fails only if the connection has closed
	}
}

// handsOn reports whether this closing node is to leave a deployment to another. If in doubt it does, as when a node
// that listens stays silent.
func (g *Group) handsOn(ctx context.Context, name string) bool {
	g.wishes.withdraw()
	silences := 0
	err := g.persist(ctx, func(ctx context.Context) (bool, error) {
		_, err := g.store.conn.RequestWithContext(ctx, g.wishSubject(name), nil)
		if g.store.conn.IsConnected() {
			silences++ // the first may be that of a node which has withdrawn meanwhile
		}
		return err == nil || errors.Is(err, nats.ErrNoResponders) || silences == 2, err
	})
	return !errors.Is(err, nats.ErrNoResponders)
}

// endUnwanted deletes the free records that this node was the last to want. It follows the end of the node's other
// work. If the store does not answer, those deployments only last longer.
func (g *Group) endUnwanted(ctx context.Context) {
	g.wishes.mu.Lock()
	names := slices.Collect(maps.Keys(g.wishes.byName))
	g.wishes.mu.Unlock()
	for _, name := range names {
		if !g.store.conn.IsConnected() || g.endIfUnwanted(ctx, name) != nil {
			return
		}
	}
}

func (g *Group) endIfUnwanted(ctx context.Context, name string) error {
	limit, cancel := context.WithTimeout(ctx, 2*g.interval+time.Second)
	defer cancel()
	r, err := g.store.read(limit, g.store.recordKey(name))
	if errors.Is(err, ErrNotDeployed) {
		return nil
	}
	isFree := err == nil && (r.GetHolder() == "" || r.GetHolder() == g.node)
	if isFree && !g.handsOn(limit, name) {
		_, _ = g.store.erase(limit, r.key, r.revision) // it fails if another node has taken the lease
	}
	return err
}
