package jetstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// An index that has had more keys than largeIndex is kept for indexIdle, until it is down to smallIndex, since
	// listing them anew costs more than a mark.
	largeIndex = 1000
	smallIndex = 64
	indexIdle  = 30 * time.Second
)

type item struct{ id, item string }

func (a item) less(b item) bool { return a.id < b.id || a.id == b.id && a.item < b.item }

// index is a partition's keys in order, which the server cannot give. Without it each page of a range would cost
// as much as all of them. In the buckets before listed, it has every record that was written up to the sequence
// upTo and is still there, and may have others.
type index struct {
	turn    chan struct{} // whoever has filled it owns the next five fields
	items   *btree.BTreeG[item]
	listed  int
	upTo    uint64
	partial bool // it may lack records that have been written again since, until the rest of the changes are read
	large   bool

	users int             // the indexes' mutex guards users, idle and long
	long  map[string]bool // the IDs that had more keys than smallIndex when they were last read
	idle  *time.Timer
}

// indexes keeps each index that is in use, and each large index that lately was.
type indexes struct {
	mu  sync.Mutex
	all map[storage.Partition]*index
}

// use runs fn with a partition's index to itself.
func (s *indexes) use(ctx context.Context, p storage.Partition, fn func(*index) error) error {
	x := s.acquire(p)
	select {
	case x.turn <- struct{}{}:
	case <-ctx.Done():
		s.release(p, x, indexIdle)
		return ctx.Err()
	}
	defer func() { <-x.turn }()
	err, keep := fn(x), indexIdle
	x.large = x.items.Len() > largeIndex || x.large && x.items.Len() > smallIndex
	if !x.large {
		x.clear()
		keep = 0
	}
	s.release(p, x, keep)
	return err
}

func (s *indexes) has(p storage.Partition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all[p] != nil
}

// isLong reports whether a range with an ID is better read by its index. A server takes as long to find that an
// ID has too many records for one answer as to list them.
func (s *indexes) isLong(r storage.Range) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	x := s.all[r.Partition]
	return x != nil && x.long[r.ID]
}

// noteLength is for whoever has the index to itself.
func (s *indexes) noteLength(x *index, id string) {
	isLong := len(x.keys(span{from: storage.Key{ID: id}, end: storage.Key{ID: id + "\x00"}}, smallIndex+1)) > smallIndex
	s.mu.Lock()
	defer s.mu.Unlock()
	if isLong {
		x.long[id] = true
	} else {
		delete(x.long, id)
	}
}

func (x *index) clear() { x.items, x.listed = btree.NewG(32, item.less), 0 }

func (s *indexes) acquire(p storage.Partition) *index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[storage.Partition]*index{}
	}
	x := s.all[p]
	if x == nil {
		x = &index{turn: make(chan struct{}, 1), long: map[string]bool{}}
		x.clear()
		s.all[p] = x
	}
	x.users++
	if x.idle != nil {
		x.idle.Stop()
	}
	return x
}

func (s *indexes) release(p storage.Partition, x *index, keep time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	x.users--
	switch {
	case x.users > 0:
	case keep == 0:
		delete(s.all, p)
	default:
		x.idle = time.AfterFunc(keep, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if x.users == 0 && s.all[p] == x {
				delete(s.all, p)
			}
		})
	}
}

// close is for when none is in use.
func (s *indexes) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.all {
		x.idle.Stop()
	}
	s.all = nil
}

// scanIndex returns a page that is of no one instant.
func (b *backend) scanIndex(ctx context.Context, s scan) (storage.Page, error) {
	w := s.window()
	err := b.indexes.use(ctx, s.Partition, func(x *index) error {
		if err := b.refresh(ctx, s.Partition, x); err != nil {
			return err
		}
		return b.readIndexed(ctx, x, w, func(entry) {})
	})
	if err == nil && w.entries.Len() == 0 {
		_, err = b.latest(ctx) // a listing does not show the stream's identity
	}
	return w.page(s.Limit, s.maxBytes), err
}

// readIndexed reads as many of a partition's subjects as it takes to fill the window, and calls visit for each that
// has a message.
func (b *backend) readIndexed(ctx context.Context, x *index, w *window, visit func(entry)) error {
	for rest := w.span; !w.cut; {
		count := readSubjects
		if w.limit > 0 {
			count = min(max(w.limit+1-w.entries.Len(), 32), count) // one past the limit shows that there is more
		}
		keys := x.keys(rest, count)
		if keys == nil {
			break
		}
		found := make(map[storage.Key]bool, len(keys))
		err := b.readInto(ctx, w, keys, func(key storage.Key, e entry) {
			found[key] = e.Found
			visit(e)
		})
		if err != nil {
			return err
		}
		for _, key := range keys {
			if !found[key] && w.covers(key) {
				x.items.Delete(item{key.ID, key.Item}) // a later write of the key comes after upTo
			}
		}
		rest.pass(keys[len(keys)-1])
	}
	return nil
}

// keys returns the first of the index's keys in a span, up to count of them.
func (x *index) keys(s span, count int) (keys []storage.Key) {
	storage.WalkTree(x.items, item.less, item{s.from.ID, s.from.Item}, item{s.end.ID, s.end.Item}, s.backward, func(next item) bool {
		keys = append(keys, storage.Key{Partition: s.from.Partition, ID: next.id, Item: next.item})
		return len(keys) < count
	})
	return keys
}

// refresh brings an index up to what this backend has seen. One that is cut short keeps what it has.
func (b *backend) refresh(ctx context.Context, p storage.Partition, x *index) error {
	least := b.seen.Load()
	if x.listed == 0 {
		x.upTo, x.partial = least, false
	}
	err := b.list(ctx, b.partition(p), &x.listed, func(key storage.Key) { x.items.ReplaceOrInsert(item{key.ID, key.Item}) })
	for err == nil && (x.upTo < least || x.partial) {
		err = b.readChanges(ctx, p, x)
	}
	if errors.Is(err, storage.ErrRefused) && !errors.Is(err, ErrLost) { // a store that is full can still be read
		x.clear()
		return b.refresh(ctx, p, x)
	}
	return err
}

// readChanges applies some of what has been written since upTo.
func (b *backend) readChanges(ctx context.Context, p storage.Partition, x *index) error {
	changes, err := b.markedChanges(ctx, b.partition(p), p, x.upTo, func(key storage.Key, found bool) {
		if found {
			x.items.ReplaceOrInsert(item{key.ID, key.Item})
		} else {
			x.items.Delete(item{key.ID, key.Item})
		}
	})
	if err != nil {
		return err
	}
	x.upTo = changes.last
	x.partial = changes.partial
	return nil
}
