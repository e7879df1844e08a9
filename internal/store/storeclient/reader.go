package storeclient

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	maxReaders = 8
	// maxLoads is how many keys one call of the backend reads.
	maxLoads = 128
	// readPatience is how long a read is retried on a server that fails, which is longer than an election takes.
	readPatience = 15 * time.Second
	keysPage     = 10_000
	// pageBytes is how much Records reads at a time.
	pageBytes = 4 << 20
)

// readers run the reads on a few goroutines, which leave, under mu, when they find nothing queued.
type readers struct {
	mu      sync.Mutex
	jobs    container.FIFO[func()]
	loads   []load // a job is queued for each maxLoads of them
	running int
}

type load struct {
	key  storage.Key
	done func(storage.Record, error)
}

// startJob's caller holds the readers' mutex.
func (c *Client) startJob(job func()) {
	r := &c.readers
	r.jobs.Push(job)
	if r.running < maxReaders {
		r.running++
		c.rt.Go(role, c.runJobs)
	}
}

func (c *Client) runJobs() {
	r := &c.readers
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.jobs.Len() > 0 {
		job := r.jobs.Pop()
		r.mu.Unlock()
		job()
		r.mu.Lock()
	}
	r.running--
}

// Load reads a record, together with others, and calls done on a goroutine that it must not block. It never waits.
func (c *Client) Load(key storage.Key, done func(storage.Record, error)) {
	r := &c.readers
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loads = append(r.loads, load{key, done}); len(r.loads)%maxLoads == 1 {
		c.startJob(c.runLoads)
	}
}

func (c *Client) runLoads() {
	r := &c.readers
	r.mu.Lock()
	n := min(len(r.loads), maxLoads)
	loads := r.loads[:n:n]
	if r.loads = r.loads[n:]; len(r.loads) == 0 {
		r.loads = nil
	}
	r.mu.Unlock()

	keys := make([]storage.Key, n)
	for i := range loads {
		keys[i] = loads[i].key
	}
	records, err := c.get(keys)
	c.rt.Yield()
	for i, l := range loads {
		switch {
		case err == nil:
			l.done(records[i], nil)
		case n > 1 && c.traits.Exclusive: // one damaged record must not fail the others
			alone, err := c.get(keys[i : i+1])
			l.done(append(alone, storage.Record{})[0], err)
		default:
			l.done(storage.Record{}, err)
		}
	}
	clear(loads)
}

// get blocks.
func (c *Client) get(keys []storage.Key) ([]storage.Record, error) {
	return retry(c, func(ctx context.Context) ([]storage.Record, error) { return c.backend.Get(ctx, keys) })
}

func retry[T any](c *Client, read func(context.Context) (T, error)) (result T, err error) {
	for tries, began := 1, time.Now(); c.ctx.Err() == nil; tries++ {
		ctx, cancel := c.callContext()
		result, err = read(ctx)
		cancel()
		if err == nil || c.traits.Exclusive || time.Since(began) > readPatience || c.pause(tries) != nil {
			return result, err
		}
	}
	return result, core.ErrClosed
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

func await[T any](ctx context.Context, c *Client, read func(context.Context) (T, error)) (T, error) {
	r := new(result[T])
	c.readers.mu.Lock()
	c.startJob(func() {
		value, err := retry(c, read)
		c.rt.Yield()
		r.set(value, err)
	})
	c.readers.mu.Unlock()
	return r.await(ctx)
}

// Get is Load for a caller that waits.
func (c *Client) Get(ctx context.Context, key storage.Key) (storage.Record, error) {
	r := new(result[storage.Record])
	c.Load(key, r.set)
	return r.await(ctx)
}

// GetEach is Get for a few keys at once.
func (c *Client) GetEach(ctx context.Context, keys ...storage.Key) ([]storage.Record, error) {
	results := make([]result[storage.Record], len(keys))
	for i, key := range keys {
		c.Load(key, results[i].set)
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

// GetAll is storage.Backend's Get.
func (c *Client) GetAll(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	return await(ctx, c, func(ctx context.Context) ([]storage.Record, error) { return c.backend.Get(ctx, keys) })
}

// Keys is storage.Backend's.
func (c *Client) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	return await(ctx, c, func(ctx context.Context) ([]storage.Key, error) { return c.backend.Keys(ctx, r) })
}

// Scan is storage.Backend's.
func (c *Client) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	return await(ctx, c, func(ctx context.Context) (storage.Page, error) { return c.backend.Scan(ctx, r, maxBytes) })
}

// Shards is storage.Backend's.
func (c *Client) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return await(ctx, c, func(ctx context.Context) ([]uint16, error) { return c.backend.Shards(ctx, table, name) })
}
