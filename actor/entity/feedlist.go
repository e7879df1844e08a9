package entity

import (
	std "context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/entity/feed"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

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
	records       map[string]*storev1.Feed // by name, and never changed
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

// recordOf returns nil for a feed that is not registered.
func (l *feedList) recordOf(name string) *storev1.Feed {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[name]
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
	byName := map[string]*storev1.Feed{}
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
		byName[name] = stored
		client.Observe(stored.GetSince()) // or this node's changes could count as dropped
		l.queueOf(name).NoteRegistered(stored.GetSince())
	}
	if l.install(number, feeds, byName) {
		l.kind.builder.begin()
	}
	return nil
}

// install does nothing if a later reading has been installed.
func (l *feedList) install(number int, feeds []registeredFeed, byName map[string]*storev1.Feed) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if number < l.latest {
		return false
	}
	l.latest = number
	l.records = byName
	changed = !slices.Equal(l.all(), feeds)
	if changed {
		l.current.Store(&feeds)
	}
	return changed
}
