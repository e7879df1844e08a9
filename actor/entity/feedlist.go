package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/feed"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// feedRenewal is how often a node notes in the store that it has a feed's function.
	feedRenewal = time.Hour
	// feedAbandoned is how long no node has done so for a feed that is shown as trouble.
	feedAbandoned = 24 * time.Hour
)

// DropFeed stops the storing of a [Feed]'s changes, and has those that wait removed, once the kind has a host. It is for
// a feed that no host has any more: one that still does registers it anew. It fails with eventbus.ErrGone if the kind
// has no such feed.
func (k Kind[S]) DropFeed(ctx std.Context, name string) error {
	return k.id.describe(k.id.dropFeed(ctx, name))
}

func (id kindID) dropFeed(ctx std.Context, name string) error {
	client, err := id.storeToList(ctx)
	if client == nil {
		return cmp.Or(err, errVolatile)
	}
	from, _ := core.From(ctx) // which storeToList has checked
	k := registries.Of(from.Runtime()).find(id)
	if k != nil && k.servesFeed(name) {
		return fmt.Errorf("the feed %.*q cannot be dropped while a host has it", maxName, name)
	}
	if err = client.CatchUp(ctx); err != nil {
		return err
	}
	key := records.FeedKey(id.name, name)
	record, err := client.Get(ctx, key)
	if err == nil && !record.Found {
		err = fmt.Errorf("%w: it has no feed %.*q", eventbus.ErrGone, maxName, name)
	}
	if err == nil {
		err = client.Commit(ctx, storage.Delete(key))
	}
	if k != nil { // even after an error, since the commit may have been applied
		k.feeds.doubt()
	}
	return err
}

func (k *kind) servesFeed(name string) bool {
	return slices.ContainsFunc(k.allHosts(), func(h *host) bool { return h.hasFeed(name) })
}

// feedList is the feeds that are registered for a durable kind, as this node last read them.
//
// It is read again after the ledgers of shards that arrive. So a feed that a ledger has and the list lacks has been dropped.
type feedList struct {
	kind    *kind
	current atomic.Pointer[[]registeredFeed] // replaced only if it differs, and never changed
	doubted atomic.Bool                      // the builder is to read it again

	mu            sync.Mutex // taken after any other
	begun, latest int        // the numbers of the last reading, and of that which current is from
	queues        map[string]*feed.Queue
	hosted        map[string]time.Time // when some host last had each function
}

type registeredFeed struct {
	id, name string
	since    uint64
	queue    *feed.Queue
}

func (l *feedList) all() []registeredFeed {
	current := l.current.Load()
	if current == nil {
		return nil
	}
	return *current
}

// queueOf returns the same queue for as long as the runtime lasts, also if the feed is dropped and comes again.
func (l *feedList) queueOf(name string) *feed.Queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queues == nil {
		l.queues = map[string]*feed.Queue{}
	}
	if l.queues[name] == nil {
		l.queues[name] = feed.New(l.kind.name, records.FeedID(name), l.kind.client)
	}
	return l.queues[name]
}

// unhostedFor returns how long ago the store was last told of a host that has the feed. It is ages for one that is not registered.
func (l *feedList) unhostedFor(name string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.hosted[name])
}

// doubt has the list read again soon. The caller may hold any lock.
func (l *feedList) doubt() {
	l.doubted.Store(true)
	l.kind.builder.begin()
}

// refresh reads the list. The caller holds no lock.
func (l *feedList) refresh(ctx std.Context) error {
	l.mu.Lock()
	l.begun++
	number := l.begun
	l.mu.Unlock()
	client := l.kind.client
	if err := client.CatchUp(ctx); err != nil {
		return err
	}
	var feeds []registeredFeed
	hosted := map[string]time.Time{}
	for entry, err := range client.Range(ctx, records.Feeds(l.kind.name)) {
		if err != nil {
			return err
		}
		stored, err := records.DecodeFeed(entry.Value)
		if err != nil { // to go on without it would take the feed for dropped
			return err
		}
		name := stored.GetName()
		feeds = append(feeds, registeredFeed{entry.Key.Item, name, stored.GetSince(), l.queueOf(name)})
		hosted[name] = time.Unix(0, stored.GetHosted())
	}
	if l.install(number, feeds, hosted) {
		l.kind.builder.begin()
	}
	return nil
}

// install does nothing if a later reading has been installed.
func (l *feedList) install(number int, feeds []registeredFeed, hosted map[string]time.Time) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if number < l.latest {
		return false
	}
	l.latest = number
	l.hosted = hosted
	changed = !slices.Equal(l.all(), feeds)
	if changed {
		l.current.Store(&feeds)
	}
	return changed
}

// register sees that the store has the feeds, and that it says that they have a host. It then reads the list.
func (l *feedList) register(ctx std.Context, feeds []hostedFeed) error {
	for _, f := range feeds {
		err := storage.ErrConflict
		for errors.Is(err, storage.ErrConflict) { // another node has written it first
			err = l.renew(ctx, f.name)
		}
		if err != nil {
			return fmt.Errorf("registering the feed %q: %w", f.name, err)
		}
	}
	return l.refresh(ctx)
}

func (l *feedList) renew(ctx std.Context, name string) error {
	client, key := l.kind.client, records.FeedKey(l.kind.name, name)
	if err := client.CatchUp(ctx); err != nil {
		return err
	}
	record, err := client.Get(ctx, key)
	if err != nil {
		return err
	}
	stored, damage := records.DecodeFeed(record.Value)
	isNew := !record.Found || damage != nil
	if isNew {
		stored = &storev1.Feed{Name: name, Since: client.Tick()}
	} else if time.Since(time.Unix(0, stored.GetHosted())) < feedRenewal/2 {
		return nil
	}
	stored.Hosted = time.Now().UnixNano()
	err = client.CommitBookkeeping(ctx, storage.Put(key, records.Encode(stored)).If(record.Version))
	if !isNew && ctx.Err() == nil {
		return nil // a full disk must not keep the kind from being hosted, and the next renewal comes in time
	}
	return err
}
