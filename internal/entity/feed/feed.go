// Package feed delivers the changes that one feed has in this node's shards: in batches, in order for each shard, and
// in bounded memory.
//
// As with a send, the store is the truth. A change is stored by its turn's commit, and removed once it has been
// delivered. It is handed over as it commits, and read back only if there was no room, no consumer, or another owner.
//
// Each shard has a line. Every change of an open line that comes after its cursor is in the consumer's batch, or among
// those handed to it, or has yet to be handed, or else the line is behind. A line that has changes or is behind is
// queued, and queueing one wakes the consumer. So none is forgotten.
package feed

import (
	"cmp"
	"context"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxHandedBytes is how much memory the changes that wait for the consumer may take.
	maxHandedBytes = 8 << 20
	// changeSize is about what one takes beside its key and state.
	changeSize = 256
)

// Store is what a feed needs of the store's client.
type Store interface {
	Keys(context.Context, storage.Range) ([]storage.Key, error)
	Scan(context.Context, storage.Range, int) (storage.Page, error)
	Commit(context.Context, ...storage.Write) error
}

// Change is one entity's state after one commit.
type Change struct {
	Key     string
	Version uint64
	// State is nil after a deletion.
	State *storev1.State

	line  *line
	epoch uint32
	err   error // why it cannot be delivered
}

func (c *Change) size() int { return changeSize + len(c.Key) + len(c.State.GetData()) }

// Queue is one feed of one kind in a runtime. Its methods may be called from any goroutine, and those that do not wait
// under a shard's mutex.
type Queue struct {
	id    string
	store Store
	// removals are of changes that have been delivered. The consumer owns them, and leaves them to the next.
	removals []storage.Write

	mu          sync.Mutex
	lines       [records.ShardCount]line
	ready       container.FIFO[*line]
	handedBytes int
	since       uint64
	consuming   bool
	failure     error
	waiting     executor.WaitList[struct{}] // the consumer, for a line to be ready
	vacancy     executor.WaitList[struct{}] // others, to be the consumer
}

// line is one shard's changes. The queue's mutex guards it, but for shard.
type line struct {
	shard  records.Shard
	queued bool
	epoch  uint32 // rises as it closes
	progress
}

// progress is what a line forgets as it closes.
type progress struct {
	open   bool
	cursor uint64 // the version of the last change that was delivered or held
	handed []Change
	behind bool // the store may have changes that come after those

	oldest    uint64            // about the version of the first change after cursor, or zero
	unseen    bool              // nobody has looked in the store, so oldest may be too late
	held      map[string]uint64 // for each key that is, the version from which
	heldSince uint64
	heldFor   error
}

// New returns the queue of the feed with that ID, whose lines are closed.
func New(kind, id string, store Store) *Queue {
	q := &Queue{id: id, store: store}
	for i := range q.lines {
		q.lines[i].shard = records.Shard{Kind: kind, Index: uint16(i)}
	}
	return q
}

// NoteRegistered says when the feed was. Earlier changes belong to one that has been dropped, and are only removed.
func (q *Queue) NoteRegistered(since uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.since = max(q.since, since)
}

// Open is for a shard whose changes this node is to deliver. It does nothing to one that is open.
func (q *Queue) Open(shard uint16, mayHaveChanges bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lines[shard]
	if l.open {
		return
	}
	l.open = true
	if mayHaveChanges {
		l.unseen = true
		q.fallBehind(l)
	}
}

// Close undoes Open. A batch that is being delivered may still have some of the shard's changes.
func (q *Queue) Close(shard uint16) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lines[shard]
	q.takeHanded(l, len(l.handed))
	l.progress = progress{}
	l.epoch++
}

// Hand is given each change of a shard once it has been committed, in the order of their versions.
func (q *Queue) Hand(shard uint16, c Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lines[shard]
	if !l.open || c.Version <= l.cursor {
		return
	}
	l.oldest = cmp.Or(l.oldest, c.Version)
	if l.behind || !q.consuming {
		q.fallBehind(l)
		return
	}
	c.line = l
	c.epoch = l.epoch
	l.handed = append(l.handed, c)
	q.handedBytes += c.size()
	q.enqueue(l)
	if q.handedBytes > maxHandedBytes {
		q.dropHanded()
	}
}

// Doubt is called in place of Hand if the commit has failed, since it may yet have been applied.
func (q *Queue) Doubt(shard uint16) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines[shard].open {
		q.fallBehind(&q.lines[shard])
	}
}

// The caller of each method below holds mu.

func (q *Queue) fallBehind(l *line) {
	l.behind = true
	q.enqueue(l)
}

func (q *Queue) enqueue(l *line) {
	if !l.queued {
		l.queued = true
		q.ready.Push(l)
		q.waiting.WakeAll()
	}
}

// rewind has all that follows the line's cursor read from the store.
func (q *Queue) rewind(l *line) {
	q.takeHanded(l, len(l.handed))
	q.fallBehind(l)
}

// dropHanded leaves the changes to the store, so that a feed which is behind keeps no memory.
func (q *Queue) dropHanded() {
	for i := range q.lines {
		if len(q.lines[i].handed) > 0 {
			q.rewind(&q.lines[i])
		}
	}
}

func (q *Queue) takeHanded(l *line, n int) []Change {
	taken := l.handed[:n]
	l.handed = l.handed[n:]
	if len(l.handed) == 0 {
		l.handed = nil
	}
	for i := range taken {
		q.handedBytes -= taken[i].size()
	}
	return taken
}
