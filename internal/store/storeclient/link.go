package storeclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// callTimeout bounds one call of a backend that is reached over a network.
	callTimeout = 5 * time.Second
	// readPatience is how long a read is retried on a server that fails, which is longer than an election takes.
	readPatience = 15 * time.Second
	maxTries     = 8
)

// ErrUnavailable marks a read that a server has failed for as long as one is tried. A later one may succeed.
var ErrUnavailable = errors.New("the store is not answering")

// link is what the client's parts share: the backend, and the patience that it is due. Only open writes it, before
// any part is used.
type link struct {
	rt     *core.Runtime
	ctx    context.Context // of every call of the backend; it ends when the runtime closes
	cancel context.CancelFunc

	backend storage.Backend
	traits  storage.Traits
	patience

	pulse pulse // which has its own lock
}

// patience is how the client meets a backend's failures.
type patience struct {
	commitTimeout, readTimeout time.Duration // of one call, or zero for none
	repeatsReads               bool          // that fail, for readPatience
	commitTries                int
	pauses                     backoff.Policy
}

func patienceFor(traits storage.Traits) patience {
	p := patience{pauses: backoff.Policy{First: 20 * time.Millisecond, Longest: 250 * time.Millisecond}}
	if traits.Exclusive { // a store in this process needs no deadline, and would only fail in the same way again
		return p
	}
	p.pauses.Jitter = 0.5 // every node meets a server's failure at once
	p.commitTimeout = callTimeout
	p.commitTries = maxTries
	if traits.RetriesReads { // so one call gets all the patience
		p.readTimeout = readPatience
	} else {
		p.readTimeout = callTimeout
		p.repeatsReads = true
	}
	return p
}

func newLink(rt *core.Runtime) *link {
	l := &link{rt: rt}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *link) attach(backend storage.Backend) {
	l.backend = backend
	l.traits = backend.Traits()
	l.patience = patienceFor(l.traits)
}

// within returns the context of one call of the backend. A timeout of zero is none.
func (l *link) within(timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return l.ctx, func() {}
	}
	return context.WithTimeout(l.ctx, timeout)
}

// retry blocks until a read succeeds, or has had all the patience that it is due.
func retry[T any](l *link, read func(context.Context) (T, error)) (result T, err error) {
	for tries, began := 1, time.Now(); l.ctx.Err() == nil; tries++ {
		ctx, cancel := l.within(l.readTimeout)
		result, err = read(ctx)
		cancel()
		if err != nil && !l.traits.Exclusive && time.Since(began) >= readPatience {
			return result, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		if err == nil || !l.repeatsReads || l.pause(tries) != nil {
			return result, err
		}
	}
	return result, core.ErrClosed
}

// get blocks.
func (l *link) get(keys ...storage.Key) ([]storage.Record, error) {
	return retry(l, func(ctx context.Context) ([]storage.Record, error) { return l.backend.Get(ctx, keys) })
}

// scan blocks.
func (l *link) scan(r storage.Range) (storage.Page, error) {
	return retry(l, func(ctx context.Context) (storage.Page, error) { return l.backend.Scan(ctx, r, pageBytes) })
}

// tryCommit blocks for one try.
func (l *link) tryCommit(writes []storage.Write) (version uint64, _ error) {
	ctx, cancel := l.within(l.commitTimeout)
	defer cancel()
	version, err := l.backend.Commit(ctx, writes)
	l.pulse.note(err)
	return version, err
}

// mayRetry reports whether a commit that was not applied is worth another try, and then pauses.
// A server that has just restarted, or has a new leader, fails a commit for reasons that pass.
func (l *link) mayRetry(err error, tries int) bool {
	final := err == nil || errors.Is(err, storage.ErrRefused) || errors.Is(err, ErrUnknown)
	return !final && tries < l.commitTries && l.pause(tries) == nil
}

func (l *link) pause(tries int) error {
	return core.Sleep(l.ctx, l.pauses.Pause(tries))
}
