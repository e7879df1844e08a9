package entity

import (
	"cmp"
	std "context"
	"fmt"
	"slices"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A feed is registered by a record in the store, which also says who has its function, and when any node last had.

const (
	// feedRenewal is how often a node notes that it still has the function.
	feedRenewal = time.Hour
	// feedAbandoned is how long no node has done so for a feed that is shown as trouble.
	feedAbandoned = 24 * time.Hour
	// feedNotice is how long Host waits for the other nodes to store a new feed's changes. They look every mailPoll.
	feedNotice = 2 * mailPoll
)

// DropFeed stops the storing of a [Feed]'s changes, and has those that wait removed once the kind has a host. It is
// refused while a host on any node has the feed, and fails with eventbus.ErrGone if the kind has no such feed.
func (k Kind[S]) DropFeed(ctx std.Context, name string) error {
	return k.id.describe(k.id.dropFeed(ctx, name))
}

func (id kindID) dropFeed(ctx std.Context, name string) error {
	client, err := id.storeToList(ctx)
	if client == nil {
		return cmp.Or(err, errVolatile)
	}
	from, _ := core.From(ctx) // which storeToList has checked
	return client.WhileInConflict(func() error { return id.tryDropFeed(ctx, from.Runtime(), client, name) })
}

func (id kindID) tryDropFeed(ctx std.Context, rt *core.Runtime, client *storeclient.Client, name string) error {
	stored, record, err := readFeed(ctx, client, id.name, name)
	if err != nil {
		return err
	}
	if !record.Found {
		return fmt.Errorf("%w: it has no feed %.*q", eventbus.ErrGone, naming.MaxName, name)
	}
	others, err := otherHolders(ctx, client, stored)
	if err != nil {
		return err
	}
	k := registries.Of(rt).find(id)
	if len(others) > 0 || k != nil && k.servesFeed(name) {
		return fmt.Errorf("dropping %q: %w", name, repair.ErrFeedHosted)
	}
	err = client.Commit(ctx, storage.Delete(records.FeedKey(id.name, name)).If(record.Version))
	if k != nil && len(k.feeds.all()) > 0 { // even after an error, since it may have been applied
		k.feeds.doubt()
	}
	return err
}

// readFeed returns nil for a record that is missing or damaged.
func readFeed(ctx std.Context, client *storeclient.Client, kind, name string) (*storev1.Feed, storage.Record, error) {
	if err := client.CatchUp(ctx); err != nil {
		return nil, storage.Record{}, err
	}
	record, err := client.Get(ctx, records.FeedKey(kind, name))
	stored, damage := records.DecodeFeed(record.Value)
	if !record.Found || damage != nil {
		stored = nil
	}
	return stored, record, err
}

// otherHolders returns the leases of the other nodes that are live and have the function.
func otherHolders(ctx std.Context, client *storeclient.Client, f *storev1.Feed) (live []string, _ error) {
	for _, lease := range f.GetHolders() {
		holds, err := client.Holds(ctx, lease)
		if err != nil {
			return nil, err
		}
		if holds && lease != client.Lease().ID {
			live = append(live, lease)
		}
	}
	return live, nil
}

func unhostedFor(f *storev1.Feed) time.Duration { return time.Since(time.Unix(0, f.GetHosted())) }

// isCurrent reports whether a feed's record, which may be nil, says what it should of this node.
func isCurrent(client *storeclient.Client, f *storev1.Feed, served bool) bool {
	if served && unhostedFor(f) >= feedRenewal/2 {
		return false
	}
	return client.Traits().Exclusive || served == slices.Contains(f.GetHolders(), client.Lease().ID)
}

// servesFeed also counts a host that has registered it, and is about to join.
func (k *kind) servesFeed(name string) bool { return slices.Contains(k.servedFeeds(), name) }

func (k *kind) servedFeeds() (names []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, h := range slices.Concat(k.hosts, k.joining) {
		for _, f := range h.feeds {
			names = append(names, f.name)
		}
	}
	return names
}

// keep reads the list if that is in doubt, and brings up to date what the records say of this node.
func (l *feedList) keep(ctx std.Context) (err error) {
	if l.doubted.Swap(false) {
		err = l.refresh(ctx)
	}
	if err == nil {
		err = l.register(ctx)
	}
	if err != nil {
		l.doubted.Store(true)
	}
	return err
}

// register writes the records that are not current, as far as the list knows.
func (l *feedList) register(ctx std.Context) error {
	served := l.kind.servedFeeds()
	names := slices.Clone(served)
	for _, f := range l.all() {
		names = append(names, f.name)
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return isCurrent(l.kind.client, l.recordOf(name), slices.Contains(served, name))
	})
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		err := l.kind.client.WhileInConflict(func() error { return l.write(ctx, name) })
		if err != nil {
			return fmt.Errorf("registering the feed %q: %w", name, err)
		}
	}
	return l.refresh(ctx)
}

func (l *feedList) write(ctx std.Context, name string) error {
	k, client := l.kind, l.kind.client
	stored, record, err := readFeed(ctx, client, k.name, name)
	served, isNew := k.servesFeed(name), stored == nil
	if err != nil || isCurrent(client, stored, served) {
		return err
	}
	if isNew {
		stored = &storev1.Feed{Name: name, Since: client.Tick()}
	}
	if stored.Holders, err = otherHolders(ctx, client, stored); err != nil {
		return err
	}
	if served {
		stored.Hosted = time.Now().UnixNano()
	}
	if served && !client.Traits().Exclusive {
		stored.Holders = append(stored.Holders, client.Lease().ID)
	}
	err = client.CommitBookkeeping(ctx, storage.Put(records.FeedKey(k.name, name), records.Encode(stored)).If(record.Version))
	if !isNew && client.Traits().Exclusive && ctx.Err() == nil {
		return nil // a full disk must not keep the kind from being hosted, and the next renewal comes in time
	}
	return err
}

// awaitFeedsStored waits, but not for long, until each shard's ledger has the host's feeds. Then they get every later
// change, on whichever node. One that is left out gets its entities' latest states as it is filled.
func (h *host) awaitFeedsStored() {
	if h.kind.placement == nil {
		return
	}
	ctx, cancel := std.WithTimeout(h.ctx.Public(), feedNotice)
	defer cancel()
	for polls := 1; !h.areFeedsStored(ctx); polls++ {
		if core.Sleep(ctx, wholePolls.Pause(polls)) != nil {
			return
		}
	}
}

func (h *host) areFeedsStored(ctx std.Context) bool {
	found := 0
	err := eachLedger(ctx, h.kind.client, h.id.name, func(_ storage.Entry, l *ledger.Ledger, _ error) {
		for _, f := range h.feeds {
			p := l.Find(records.FeedID(f.name))
			if p != nil && p.Began == h.kind.feeds.recordOf(f.name).GetSince() {
				found++
			}
		}
	})
	return err == nil && found == len(h.feeds)*records.ShardCount
}
