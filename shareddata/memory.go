package shareddata

import (
	"context"
	"hash/maphash"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const stripes = 32

// memory is the data of a runtime that is not in a store, and the queues of all its locks. A call does its work on
// the caller's goroutine. An empty map, a counter at zero and an idle lock take no room.
type memory struct {
	rt       *core.Runtime
	seed     maphash.Seed
	expiries timer.Queue
	token    atomic.Uint64 // the latest of any lock, so that an idle lock need not be remembered
	stripes  [stripes]stripe
}

// stripe has the keys, counters and locks of some hashes. mu guards all of it, and no user code runs under it.
type stripe struct {
	mu             sync.Mutex
	maps           map[id]*mapPart
	shrinkMaps     container.Shrinker[id, *mapPart]
	counters       map[id]int64
	shrinkCounters container.Shrinker[id, int64]
	writers        keyedMutex[entryKey] // the keys that an update holds
	locks          keyedMutex[id]
}

// mapPart is a map's entries in one stripe.
type mapPart struct {
	entries map[string]entry
	shrink  container.Shrinker[string, entry]
}

type entry struct {
	value  value
	expiry *expiry // nil if it has none
}

// expiry frees an entry. Readers do not depend on it, and look at the clock.
type expiry struct {
	timer  timer.Entry
	memory *memory
	key    entryKey
}

var memories = core.NewService(func(rt *core.Runtime) *memory {
	m := &memory{rt: rt, seed: maphash.MakeSeed()}
	for i := range m.stripes {
		s := &m.stripes[i]
		s.writers.rt, s.writers.mu, s.locks.rt, s.locks.mu = rt, &s.mu, rt, &s.mu
	}
	m.expiries.Init(rt)
	if !rt.Own(m) {
		m.expiries.Close(core.ErrClosed)
	}
	return m
})

// OnPhase stops the timer.
func (m *memory) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		m.expiries.Close(core.ErrClosed)
	}
}

// lock returns the stripe of a key or a name, locked.
func (m *memory) lock(key string) *stripe {
	s := &m.stripes[maphash.String(m.seed, key)%stripes]
	s.mu.Lock()
	return s
}

func (s *stripe) entry(key entryKey) entry {
	if part := s.maps[key.id]; part != nil {
		return part.entries[key.key]
	}
	return entry{}
}

// live reads the clock only for an entry that expires.
func (m *memory) live(e entry) value {
	if e.expiry == nil {
		return e.value
	}
	return e.value.at(int64(m.rt.Now()))
}

// replace puts next in the place of old, which has the live value current. The caller has locked s.
func (m *memory) replace(s *stripe, key entryKey, old entry, current, next value, life lifetime) {
	var now int64
	if life.ttl > 0 {
		now = int64(m.rt.Now())
	}
	e := entry{value: next.replacing(current, life, now)}
	if e.value.expires == old.value.expires {
		e.expiry = old.expiry
	} else {
		if old.expiry != nil {
			m.expiries.Clear(&old.expiry.timer)
		}
		if e.value.expires != 0 {
			e.expiry = &expiry{memory: m, key: key}
			m.expiries.Set(&e.expiry.timer, timer.Instant(e.value.expires), e.expiry)
		}
	}
	s.set(key, e)
}

func (s *stripe) set(key entryKey, e entry) {
	part := s.maps[key.id]
	switch {
	case e.value.found && part != nil:
		part.entries[key.key] = e
	case e.value.found:
		if s.maps == nil {
			s.maps = map[id]*mapPart{}
		}
		s.maps[key.id] = &mapPart{entries: map[string]entry{key.key: e}}
	case part != nil:
		part.shrink.Delete(&part.entries, key.key)
		if len(part.entries) == 0 {
			s.shrinkMaps.Delete(&s.maps, key.id)
		}
	}
}

// OnTimer removes the entry, unless it has been given another expiry.
func (x *expiry) OnTimer(error) {
	s := x.memory.lock(x.key.key)
	defer s.mu.Unlock()
	if s.entry(x.key).expiry == x {
		s.set(x.key, entry{})
	}
}

func (m *memory) get(_ context.Context, key entryKey) (value, error) {
	s := m.lock(key.key)
	defer s.mu.Unlock()
	return m.live(s.entry(key)), nil
}

func (m *memory) write(ctx context.Context, key entryKey, w write) (value, bool, error) {
	s := m.lock(key.key)
	defer s.mu.Unlock()
	if s.writers.holder(key) != nil {
		p, err := s.writers.enter(ctx, key, firstHoldLimit)
		if err != nil {
			return value{}, false, err
		}
		defer s.writers.leave(key, p)
	}
	old := s.entry(key)
	current := m.live(old)
	changes := w.changes(current)
	if changes {
		m.replace(s, key, old, current, w.value, w.life)
	}
	return current, changes, nil
}

// declare has nothing to do, since in memory each value has its shapes.
func (*memory) declare(context.Context, id, *ownShape) error { return nil }

func (*memory) history(_ context.Context, _ id, v value, _ bool) ([]*storev1.Shape, error) {
	return v.knownShapes(), nil
}

func (m *memory) update(ctx context.Context, key entryKey, life lifetime, change func(value) (value, bool)) error {
	s := m.lock(key.key)
	defer s.mu.Unlock()
	var hold holdLimit
	for !hold.exhausted() {
		if done, err := m.tryUpdate(ctx, s, key, life, change, &hold); done || err != nil {
			return err
		}
	}
	return errTooSlow
}

// tryUpdate reports false if the entry was written, or expired, while change ran. The caller has locked s.
func (m *memory) tryUpdate(ctx context.Context, s *stripe, key entryKey, life lifetime,
	change func(value) (value, bool), hold *holdLimit,
) (done bool, err error) {
	p, err := s.writers.enter(ctx, key, hold.limit())
	if err != nil {
		return false, err
	}
	defer s.writers.leave(key, p)
	seen, began := m.live(s.entry(key)), m.rt.Now()
	var next value
	var ok bool
	unlocked(&s.mu, func() { next, ok = change(seen) })
	if !ok {
		return true, nil
	}
	old := s.entry(key)
	if current := m.live(old); current.same(seen) {
		m.replace(s, key, old, current, next, life)
		return true, nil
	}
	if s.writers.holder(key) != p {
		hold.overran(time.Duration(m.rt.Now() - began))
	}
	return false, ctx.Err()
}

// unlocked runs fn without mu, and locks that again however fn ends.
func unlocked(mu *sync.Mutex, fn func()) {
	mu.Unlock()
	defer mu.Lock()
	fn()
}

// keys yields a map's keys as of one instant. They are sorted, so that a run of the test kit can be repeated.
func (m *memory) keys(_ context.Context, of id) iter.Seq2[string, error] {
	var keys []string
	for i := range m.stripes {
		m.stripes[i].mu.Lock()
	}
	now := int64(m.rt.Now())
	for i := range m.stripes {
		if part := m.stripes[i].maps[of]; part != nil {
			for key, e := range part.entries {
				if e.value.at(now).found {
					keys = append(keys, key)
				}
			}
		}
		m.stripes[i].mu.Unlock()
	}
	slices.Sort(keys)
	return func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (m *memory) count(counter id, by step) (next int64, ok bool) {
	s := m.lock(counter.name)
	defer s.mu.Unlock()
	current := s.counters[counter]
	switch next, ok = by.from(current); {
	case next == current:
	case next == 0:
		s.shrinkCounters.Delete(&s.counters, counter)
	case s.counters == nil:
		s.counters = map[id]int64{counter: next}
	default:
		s.counters[counter] = next
	}
	return next, ok
}
