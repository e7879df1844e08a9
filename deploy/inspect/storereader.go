package inspect

import (
	std "context"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

const (
	// storeWait is how long viewers wait for a reading. The page must not go stale because the store is slow.
	storeWait = 700 * time.Millisecond
	// storeLimit is how long the reading may go on without them.
	storeLimit = 30 * time.Second
	// longestRest bounds the pause after a reading, which is otherwise as long as that took.
	longestRest = 5 * time.Second
)

// freshness says how far something that was read from the store can be trusted.
type freshness struct {
	// At is when the last good reading began, or zero if there has been none.
	At time.Time `json:"at,omitzero"`
	// Old says that the store is slow or fails, and Error why it fails.
	Old   bool   `json:"old"`
	Error string `json:"error,omitempty"`
}

// stored is the last good reading. The value is nil without one, and never changes.
type stored[T any] struct {
	freshness
	value *T
}

// storeReader reads the store only for viewers, who share a reading. That runs on its own goroutine, so one that takes
// longer than they wait still serves those who come later.
type storeReader[T any] struct {
	mu         sync.Mutex
	latest     stored[T]
	done       chan struct{} // of the reading that is under way, or nil
	began      time.Time
	freshUntil time.Time
}

// refresh begins a reading, if one is due.
func (r *storeReader[T]) refresh(rt *core.Runtime, read func(std.Context) (*T, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done != nil || rt.Closing() || time.Now().Before(r.freshUntil) {
		return
	}
	r.done = make(chan struct{})
	r.began = time.Now()
	rt.Go(inspectRole, func() {
		ctx, cancel := std.WithTimeout(rt.Root().Public(), storeLimit)
		defer cancel()
		r.finish(read(ctx))
	})
}

func (r *storeReader[T]) finish(value *T, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	took := time.Since(r.began)
	if err != nil {
		r.latest.Old = true
		r.latest.Error = stats.Headline(err.Error())
	} else {
		r.latest = stored[T]{freshness{At: r.began, Old: took > storeWait}, value}
	}
	r.freshUntil = time.Now().Add(min(max(samplePeriod/2, took), longestRest))
	close(r.done)
	r.done = nil
}

// await waits for the reading that is under way until that is storeWait old, or the viewer leaves.
func (r *storeReader[T]) await(request std.Context) stored[T] {
	r.mu.Lock()
	done, began := r.done, r.began
	r.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-request.Done():
		case <-time.After(storeWait - time.Since(began)):
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done != nil && time.Since(r.began) >= storeWait {
		r.latest.Old = true
	}
	return r.latest
}
