package actortest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

var errCommitFailed = errors.New("actortest: the commit failed on purpose")

// MayFailCommits makes each commit to the store fail with that chance. The seed picks half of those to be applied
// all the same, as when an acknowledgement is lost, and the runtime must then find out which it was.
func (k *Kit) MayFailCommits(chance float64) {
	k.t.Helper()
	k.mustBeChance(chance)
	k.locked(func() {
		k.enableFaults()
		k.faults.commits = chance
	})
}

func (k *Kit) drawCommitFault() (fails, applied bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.faults.commits == 0 || k.faults.random.Float64() >= k.faults.commits {
		return false, true
	}
	return true, k.faults.random.IntN(2) == 0
}

// bootStore is the kit's store as one runtime sees it.
type bootStore struct{ boot *boot }

func (s *bootStore) Traits() storage.Traits { return s.boot.kit.records.Traits() }

// Close leaves the records to the next boot.
func (s *bootStore) Close() error { return nil }

func (s *bootStore) Commit(ctx context.Context, writes []storage.Write) (version uint64, err error) {
	k := s.boot.kit
	k.scheduler.Yield()
	if s.boot.killed() {
		return 0, fmt.Errorf("%w: %w", storage.ErrRefused, errKilled)
	}
	fails, applied := k.drawCommitFault()
	if applied {
		if version, err = k.records.Commit(ctx, writes); err != nil {
			return 0, err
		}
	}
	what := "commits"
	switch {
	case fails && applied:
		what, version, err = "commits, and reports a failure", 0, errCommitFailed
	case fails:
		what, err = "fails a commit", errCommitFailed
	}
	k.locked(func() { k.trace.add(event{who: "the store", what: what}) })
	return version, err
}

func unlessKilled[T any](s *bootStore, call func(storage.Backend) (T, error)) (none T, _ error) {
	if s.boot.killed() {
		return none, errKilled
	}
	return call(s.boot.kit.records)
}

func (s *bootStore) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	return unlessKilled(s, func(b storage.Backend) ([]storage.Record, error) { return b.Get(ctx, keys) })
}

func (s *bootStore) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	return unlessKilled(s, func(b storage.Backend) ([]storage.Key, error) { return b.Keys(ctx, r) })
}

func (s *bootStore) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	return unlessKilled(s, func(b storage.Backend) (storage.Page, error) { return b.Scan(ctx, r, maxBytes) })
}

func (s *bootStore) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return unlessKilled(s, func(b storage.Backend) ([]uint16, error) { return b.Shards(ctx, table, name) })
}

func (s *bootStore) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return unlessKilled(s, func(b storage.Backend) ([]string, error) { return b.Names(ctx, table) })
}

func (s *bootStore) Sweep(ctx context.Context) (time.Duration, error) {
	return unlessKilled(s, func(b storage.Backend) (time.Duration, error) { return b.Sweep(ctx) })
}
