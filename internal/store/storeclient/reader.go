package storeclient

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// maxReaders is how many reads run at once, and maxListings how many of those may be of ranges, which can be slow.
	maxReaders  = 8
	maxListings = 6
	// maxLoads is how many keys one call of the backend reads.
	maxLoads = 128
	// leastLoads is how many must wait for a call to begin beside one that is under way. A call costs far more than a key.
	leastLoads = 32
)

// reader runs reads on a few goroutines, so that no event loop blocks.
//
// mu guards the fields below it. Whoever queues a job starts a goroutine unless the most are running, and a goroutine
// leaves only when it finds no job that may begin, both under mu. A job that may not begin waits for one that is
// running, whose goroutine then looks again. So no job is left without one. A close fails the jobs and does not drop
// them, so every caller is answered.
type reader struct {
	link *link

	mu                        sync.Mutex
	loads                     []load
	listings                  container.FIFO[func()]
	running, listing, loading int
}

type load struct {
	key  storage.Key
	done func(storage.Record, error)
}

// startReader follows the queueing of a job. The caller holds mu.
func (r *reader) startReader() {
	reads, _ := r.room()
	if r.running < reads {
		r.running++
		r.link.rt.Go(role, r.runJobs)
	}
}

// room returns how many reads may run at once, and how many of those may be listings. As far as the backend has the
// readers, one is left for the watcher and the fence, which read for themselves, and one of the rest for loads.
func (r *reader) room() (reads, listings int) {
	reads = r.link.traits.Readers
	switch {
	case reads == 0:
		return maxReaders, maxListings
	case reads > 2:
		reads = min(reads-1, maxReaders)
	}
	return reads, min(max(reads-1, 1), maxListings)
}

// runJobs lets the two sorts of job take turns, so that neither starves.
func (r *reader) runJobs() {
	growStack()
	r.mu.Lock()
	defer r.mu.Unlock()
	_, listingRoom := r.room()
	hasLoaded := false
	for ran := true; ran; {
		ran = false
		loads := r.takeLoads(hasLoaded)
		hasLoaded = loads != nil
		if hasLoaded {
			r.loading++
			r.runUnlocked(func() { r.runLoads(loads) })
			r.loading--
			ran = true
		}
		if r.listings.Len() > 0 && r.listing < listingRoom {
			if len(r.loads) > 0 { // which may have waited for this goroutine
				r.startReader()
			}
			r.listing++
			r.runUnlocked(r.listings.Pop())
			r.listing--
			ran = true
		}
	}
	r.running--
}

func (r *reader) runUnlocked(job func()) {
	r.mu.Unlock()
	defer r.mu.Lock()
	job()
}

// Load reads a record, together with others, and calls done on a goroutine that it must not block. It never waits.
func (r *reader) Load(key storage.Key, done func(storage.Record, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loads = append(r.loads, load{key, done})
	if len(r.loads) == 1 && r.loading == 0 || len(r.loads)%leastLoads == 0 {
		r.startReader()
	}
}

// takeLoads returns nil if they are to wait, which is only until some call ends. The caller holds mu.
func (r *reader) takeLoads(hasLoaded bool) []load {
	n := min(len(r.loads), maxLoads)
	if n == 0 || n < leastLoads && r.loading > 0 && !hasLoaded {
		return nil
	}
	loads := r.loads[:n:n]
	r.loads = r.loads[n:]
	if len(r.loads) == 0 {
		r.loads = nil
	}
	return loads
}

func (r *reader) runLoads(loads []load) {
	n := len(loads)
	keys := make([]storage.Key, n)
	for i := range loads {
		keys[i] = loads[i].key
	}
	records, err := r.link.get(keys...)
	r.link.rt.Yield()
	for i, l := range loads {
		switch {
		case err == nil:
			l.done(records[i], nil)
		case n > 1 && r.link.traits.Exclusive: // one damaged record must not fail the others
			alone, err := r.link.get(keys[i])
			l.done(append(alone, storage.Record{})[0], err)
		default:
			l.done(storage.Record{}, err)
		}
	}
	clear(loads)
}

// result is how a reader hands over to a caller who may have left.
type result[T any] struct {
	done  executor.Signal
	value T // written, as err is, before done fires
	err   error
}

func (r *result[T]) set(value T, err error) {
	r.value, r.err = value, err
	r.done.Fire()
}

func (r *result[T]) await(ctx context.Context) (none T, _ error) {
	if err := r.done.Wait(ctx); err != nil {
		return none, err
	}
	return r.value, r.err
}

func await[T any](ctx context.Context, r *reader, read func(context.Context) (T, error)) (T, error) {
	return outlast(ctx, func() (T, error) { return awaitOnce(ctx, r, read) })
}

func awaitOnce[T any](ctx context.Context, r *reader, read func(context.Context) (T, error)) (T, error) {
	answer := new(result[T])
	r.mu.Lock()
	r.listings.Push(func() {
		if ctx.Err() != nil { // its caller has left
			answer.set(*new(T), ctx.Err())
			return
		}
		value, err := retry(r.link, read)
		r.link.rt.Yield()
		answer.set(value, err)
	})
	r.startReader()
	r.mu.Unlock()
	return answer.await(ctx)
}

// outlast repeats a read that the store was unavailable for, until the deadline of ctx. A caller with no deadline gets
// ErrUnavailable, since it might otherwise wait for ever.
func outlast[T any](ctx context.Context, read func() (T, error)) (T, error) {
	for {
		value, err := read()
		if !errors.Is(err, ErrUnavailable) {
			return value, err
		}
		_, ends := ctx.Deadline()
		if !ends {
			return value, err
		}
	}
}

// Get is Load for a caller that waits. While the store is down it waits until the deadline of ctx, if that has one.
func (r *reader) Get(ctx context.Context, key storage.Key) (storage.Record, error) {
	return outlast(ctx, func() (storage.Record, error) {
		answer := new(result[storage.Record])
		r.Load(key, answer.set)
		return answer.await(ctx)
	})
}

// GetEach is Get for a few keys at once.
func (r *reader) GetEach(ctx context.Context, keys ...storage.Key) ([]storage.Record, error) {
	return outlast(ctx, func() ([]storage.Record, error) { return r.getEachOnce(ctx, keys) })
}

func (r *reader) getEachOnce(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	results := make([]result[storage.Record], len(keys))
	for i, key := range keys {
		r.Load(key, results[i].set)
	}
	records := make([]storage.Record, len(keys))
	for i := range slices.Backward(keys) { // the last is answered last, so one wait mostly does
		var err error
		if records[i], err = results[i].await(ctx); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Keys is storage.Backend's.
func (r *reader) Keys(ctx context.Context, of storage.Range) ([]storage.Key, error) {
	return await(ctx, r, func(ctx context.Context) ([]storage.Key, error) { return r.link.backend.Keys(ctx, of) })
}

// Scan is storage.Backend's.
func (r *reader) Scan(ctx context.Context, of storage.Range, maxBytes int) (storage.Page, error) {
	return await(ctx, r, func(ctx context.Context) (storage.Page, error) { return r.link.backend.Scan(ctx, of, maxBytes) })
}

// Shards is storage.Backend's.
func (r *reader) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return await(ctx, r, func(ctx context.Context) ([]uint16, error) { return r.link.backend.Shards(ctx, table, name) })
}
