package disk

import (
	"bytes"
	"sync"

	"github.com/google/btree"
)

// maxGaps bounds the memory of gaps. Beyond it all are forgotten, and each that matters is found again by one reader.
const maxGaps = 1 << 14

// gaps remembers ranges of keys that have no records but were slow to pass.
//
// Pebble keeps a tombstone for a deleted key until a compaction drops it, and a search steps over each one. Inboxes
// and the indexes of reminders and TTLs are read from their start while their heads are deleted, which would take
// quadratic time. So a reader who has stepped over many, in either direction, adds a gap, and later ones jump it.
//
// A gap is empty in every view from its version on, since the writer cuts each key that it puts out of the gaps before
// it commits. A reader who adds one cuts out what has been put since its view.
type gaps struct {
	mu   sync.Mutex
	tree *btree.BTreeG[gap] // by their ends; they do not overlap
}

// gap is the keys from from, and before to. Its bytes never change.
type gap struct {
	from, to []byte
	version  uint64
}

// additions are the keys that one commit puts. Only views lead to them, so they are kept as long as a reader needs them.
type additions struct {
	keys [][]byte
	next *additions // guarded by the mutex of the gaps
}

func newGaps() *gaps {
	return &gaps{tree: btree.NewG(16, func(a, b gap) bool { return bytes.Compare(a.to, b.to) < 0 })}
}

// firstEndingAfter is called with mu held.
func (g *gaps) firstEndingAfter(key []byte) (first gap, found bool) {
	g.tree.AscendGreaterOrEqual(gap{to: key}, func(next gap) bool {
		first = next
		found = !bytes.Equal(next.to, key)
		return !found
	})
	return first, found
}

// next returns the first gap that ends after a key. It holds for a view only if that has reached its version.
func (g *gaps) next(key []byte) (gap, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.firstEndingAfter(key)
}

// previous returns the last gap that begins before a key. It holds for a view only if that has reached its version.
func (g *gaps) previous(key []byte) (gap, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	last, found := g.firstEndingAfter(key)
	if found && bytes.Compare(last.from, key) < 0 {
		return last, true
	}
	found = false
	g.tree.DescendLessOrEqual(gap{to: key}, func(before gap) bool {
		last = before
		found = true
		return false
	})
	return last, found
}

// add notes a range that is empty in a view, and joins it to the gaps that it overlaps. It keeps from and to.
func (g *gaps) add(v *view, from, to []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	joined := gap{from: from, to: to, version: v.version}
	for {
		other, found := g.firstEndingAfter(from)
		if !found || bytes.Compare(other.from, to) >= 0 {
			break
		}
		g.tree.Delete(other)
		if bytes.Compare(other.from, joined.from) < 0 {
			joined.from = other.from
			joined.version = max(joined.version, other.version)
		}
		if bytes.Compare(other.to, joined.to) > 0 {
			joined.to = other.to
			joined.version = max(joined.version, other.version)
		}
	}
	g.insert(joined)
	for later := v.since.next; later != nil; later = later.next {
		g.cut(later.keys)
	}
}

// announce is called before a commit is applied, with the view that it follows.
func (g *gaps) announce(last *view, added *additions) {
	g.mu.Lock()
	defer g.mu.Unlock()
	last.since.next = added
	g.cut(added.keys)
}

func (g *gaps) cut(keys [][]byte) {
	if g.tree.Len() == 0 {
		return
	}
	for _, key := range keys {
		around, found := g.firstEndingAfter(key)
		if !found || bytes.Compare(around.from, key) > 0 {
			continue
		}
		after := append(bytes.Clone(key), 0)
		g.tree.Delete(around)
		g.insert(gap{from: around.from, to: after[:len(key)], version: around.version})
		g.insert(gap{from: after, to: around.to, version: around.version})
	}
}

func (g *gaps) insert(added gap) {
	if g.tree.Len() >= maxGaps {
		g.tree.Clear(false)
	}
	if bytes.Compare(added.from, added.to) < 0 {
		g.tree.ReplaceOrInsert(added)
	}
}
