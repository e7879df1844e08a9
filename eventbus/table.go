package eventbus

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
)

const minBuckets = 64

// table finds routes by name. It is a chained hash table of our own because an address brings its hash
// with it, which makes a look-up several times faster than in a general map.
//
// Readers take no lock. One that races with a resize may miss, so a miss is confirmed under the mutex.
type table struct {
	buckets atomic.Pointer[[]atomic.Pointer[route]]
	stalls  *atomic.Int32 // the runtime's
	cluster core.Cluster  // told of consumers that other nodes may reach; nil without one

	mu          sync.Mutex // serialises every change to the table and to its routes' members
	size        int
	retired     retiredCounters
	collection  *collection // that is under way, or nil
	collections uint32      // how many have begun

	collecting sync.Mutex // one at a time; taken before mu
}

func (t *table) find(to *key) *route {
	if r := t.lookUp(to); r != nil {
		return r
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lookUp(to)
}

func (t *table) bucket(hash uint64) *atomic.Pointer[route] {
	buckets := *t.buckets.Load()
	return &buckets[hash&uint64(len(buckets)-1)]
}

func (t *table) lookUp(to *key) *route {
	for r := t.bucket(to.hash).Load(); r != nil; r = r.next.Load() {
		if r.hash == to.hash && r.name == to.name {
			return r
		}
	}
	return nil
}

// soleReceiver returns the only consumer of an address. It returns nil if there are more or none, or on a miss.
func (t *table) soleReceiver(to *key) *receiver {
	if r := t.lookUp(to); r != nil {
		return r.sole.Load()
	}
	return nil
}

// The caller of each method below holds mu.

// need returns the route for a name, adding an empty one if there is none.
func (t *table) need(to *key) *route {
	r := t.lookUp(to)
	if r == nil {
		r = &route{key: *to, collected: t.collections, counters: t.retired.take(to.name)}
		r.receivers.Store(&receiverSet{})
		t.insert(r)
	}
	return r
}

func (t *table) insert(r *route) {
	t.size++
	t.fit()
	bucket := t.bucket(r.hash)
	r.next.Store(bucket.Load())
	bucket.Store(r)
}

func (t *table) remove(r *route) {
	t.collectFirst(r)
	link := t.bucket(r.hash)
	for link.Load() != r {
		link = &link.Load().next
	}
	link.Store(r.next.Swap(nil))
	t.size--
	if r.counters != nil {
		t.retired.keep(r.counters)
	}
	t.fit()
}

// fit resizes the table if it is too full or too empty, unless a collection is going through its buckets.
func (t *table) fit() {
	switch size := len(*t.buckets.Load()); {
	case t.collection != nil:
	case 2*t.size > size:
		t.resize(2 * size)
	case size > minBuckets && t.size < size/16:
		t.resize(size / 2)
	}
}

func (t *table) resize(size int) {
	t.stalls.Add(1)
	defer t.stalls.Add(-1)
	buckets := make([]atomic.Pointer[route], size)
	for _, r := range t.all() {
		bucket := &buckets[r.hash&uint64(size-1)]
		r.next.Store(bucket.Load())
		bucket.Store(r)
	}
	t.buckets.Store(&buckets)
}

func (t *table) all() []*route { return slices.AppendSeq(make([]*route, 0, t.size), t.each) }

func (t *table) each(yield func(*route) bool) {
	buckets := t.buckets.Load()
	for i := 0; buckets != nil && i < len(*buckets); i++ {
		for r := (*buckets)[i].Load(); r != nil; r = r.next.Load() {
			if !yield(r) {
				return
			}
		}
	}
}
