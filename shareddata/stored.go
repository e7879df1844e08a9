package shareddata

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

var role = executor.NewRole("shareddata")

// stored is a runtime's use of its store for shared data.
type stored struct {
	rt       *core.Runtime
	opened   sync.Once
	client   *storeclient.Client
	values   table[value]
	counters table[int64]
	catalogs catalogs
	floor    lockFloor
	sweeper  lockSweeper
	notices  lockNotices
	// keptPlaces has, by a lock's name, the *claim that has kept a place in line. Whoever removes it undoes the place.
	keptPlaces sync.Map

	held    executor.Latch  // the locks that callers have, or are about to
	running executor.Latch  // the goroutines
	closing context.Context // ends when the goroutines must stop trying again
	close   context.CancelFunc
}

var stores = core.NewService(func(rt *core.Runtime) *stored {
	s := &stored{rt: rt}
	s.closing, s.close = context.WithCancel(context.Background())
	s.values = table[value]{stored: s, decode: decodeValue, encode: encodeValue}
	s.counters = table[int64]{stored: s, decode: decodeCounter, encode: encodeCounter}
	s.floor.stored = s
	s.sweeper.stored = s
	s.notices.stored = s
	return s
})

func storedOf(ctx context.Context, rt *core.Runtime) (*stored, error) {
	client, err := storeclient.Of(ctx, rt)
	if err != nil {
		return nil, err
	}
	s := stores.Of(rt)
	s.opened.Do(func() {
		s.client = client
		if !rt.Own(s) { // after the client, and so closed before it
			s.close()
		}
	})
	return s, nil
}

// OnPhase lets locks be released while the store is still open. By now the context of each holder has ended.
func (s *stored) OnPhase(phase core.Phase, req *stopping.Request) {
	if phase != core.Release {
		return
	}
	limit, stop := req.OrHalfGrace()
	defer stop()
	core.WaitBriefly(&s.held)
	s.close()
	s.sweeper.stop()
	if s.running.Wait(limit) != nil {
		req.Record("a write of shared data")
	}
}

func (s *stored) start(fn func()) {
	s.running.Add(1)
	s.rt.Go(role, func() {
		defer s.running.Done()
		fn()
	})
}

// sleep waits for d, and returns an error if ctx ends first.
func (s *stored) sleep(ctx context.Context, d time.Duration) error {
	var over executor.Signal
	defer s.rt.AfterFunc(d, over.Fire).Stop()
	return over.Wait(ctx)
}

// conflictPauses are wholly random, so that of two nodes in step each wins sometimes.
var conflictPauses = backoff.Policy{First: 2 * time.Millisecond, Longest: 10 * time.Millisecond, Jitter: 1}

// afterConflict pauses before another try, unless the conflict is the first.
func (s *stored) afterConflict(ctx context.Context, conflicts int) error {
	if conflicts < 2 {
		return nil
	}
	return s.sleep(ctx, conflictPauses.Pause(conflicts-1))
}

// catchUp is the client's, but never fails with ErrOutcomeUnknown, which would say that the caller has written something.
func (s *stored) catchUp(ctx context.Context) error {
	return notWritten(ctx, s.client.CatchUp(ctx))
}

func notWritten(ctx context.Context, err error) error {
	switch {
	case !errors.Is(err, ErrOutcomeUnknown):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return core.ErrClosed // the caller's instance, or the runtime
}

// read returns a record. Unless it is to be fresh, it may be one that another node has replaced.
func (s *stored) read(ctx context.Context, key storage.Key, fresh bool) (storage.Record, error) {
	if fresh {
		if err := s.catchUp(ctx); err != nil {
			return storage.Record{}, fmt.Errorf("reading the store: %w", err)
		}
	}
	record, err := s.client.Get(ctx, key)
	if err != nil {
		return storage.Record{}, fmt.Errorf("reading the store: %w", err)
	}
	return record, nil
}

func wallClock() int64 { return time.Now().UnixNano() }

func (s *stored) get(ctx context.Context, key entryKey) (value, error) {
	now := wallClock() // first, or an entry that is renewed after the read could seem to have expired
	v, err := s.values.get(ctx, records.MapKey(key.name, key.key))
	return v.at(now), err
}

// dropIfExpired is the effect of an operation that has nothing to write. If that has taken the entry for expired, it
// deletes it, since only a commit proves that no other node has renewed it meanwhile.
func dropIfExpired(v *value, current value) effect {
	if v.found && !current.found {
		*v = value{}
		return changed
	}
	return unchanged
}

func (s *stored) write(ctx context.Context, key entryKey, w write) (value, bool, error) {
	var old value
	var changes bool
	err := s.values.run(ctx, records.MapKey(key.name, key.key), &operation[value]{apply: func(v *value) effect {
		now := wallClock()
		old = v.at(now)
		changes = w.changes(old)
		if !changes {
			return dropIfExpired(v, old)
		}
		*v = w.value.replacing(old, w.life, now)
		return changed
	}})
	if err != nil {
		return value{}, false, err
	}
	return old, changes, nil
}

// update calls change again only if the value is not the one that it was last given.
func (s *stored) update(ctx context.Context, key entryKey, life lifetime, change func(value) (value, bool)) error {
	var seen, next value
	var computed, ok bool
	return s.values.run(ctx, records.MapKey(key.name, key.key), &operation[value]{
		compute: func() {
			next, ok = change(seen)
			computed = true
		},
		apply: func(v *value) effect {
			now := wallClock()
			current := v.at(now)
			switch {
			case !computed || !current.same(seen):
				seen, computed = current, false
				return needsCaller
			case ok:
				*v = next.replacing(current, life, now)
				return changed
			}
			return dropIfExpired(v, current)
		},
	})
}

func (s *stored) keys(ctx context.Context, of id) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		now := wallClock() // before the reads, as in get
		for e, err := range s.client.Records(ctx, storage.MapValues, of.name) {
			if err != nil {
				yield("", notWritten(ctx, err))
				return
			}
			// A record that cannot be read is there all the same, and Get says what is wrong with it.
			if v, err := decodeValue(e.Record); (err != nil || v.at(now).found) && !yield(e.Key.ID, nil) {
				return
			}
		}
	}
}

func (s *stored) count(ctx context.Context, name string, by step) (int64, bool, error) {
	var next int64
	var ok bool
	err := s.counters.run(ctx, records.CounterKey(name), &operation[int64]{apply: func(n *int64) effect {
		if next, ok = by.from(*n); next == *n {
			return unchanged
		}
		*n = next
		return changed
	}})
	if err != nil {
		return 0, false, err
	}
	return next, ok, nil
}
