package storetest

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// Replicated is a store for the nodes of one testing/synctest bubble. Their commits go to one leader, and each reads
// from a copy of its own, which follows the leader's log. Set the fields before the first call of Replica.
type Replicated struct {
	Seed uint64
	// MaxDelay bounds the way of a call to the store, and its way back.
	MaxDelay time.Duration
	// MaxLag bounds how long a commit takes to reach a copy.
	MaxLag time.Duration
	// OnCommit, unless it is nil, is given each commit that is applied, in order. It must not call the store.
	OnCommit func([]storage.Write)

	mu     sync.Mutex // guards the replicas too
	leader storage.Backend
	log    []logged // a commit's version is its place here, from 1
}

type logged struct {
	at     time.Time
	writes []storage.Write
}

// Replica is a Node whose calls take time, and whose listings lag as well as its records. Its copy has each commit that
// it has acknowledged, and all before. As on JetStream, no read sees less than an earlier one.
type Replica struct {
	*Node
	store *Replicated
	name  string

	local   storage.Backend
	applied int
	cut     bool
	thawed  chan struct{} // nil unless it is frozen
}

// follower is a replica's copy, with the leader's Commit.
type follower struct {
	storage.Backend
	store *Replicated
}

func (f follower) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	version, err := s.leader.Commit(ctx, writes)
	if err != nil {
		return 0, err
	}
	s.log = append(s.log, logged{time.Now(), writes})
	if s.OnCommit != nil {
		s.OnCommit(writes)
	}
	return version, nil
}

// Late returns a fault that reports a failure at once, and tries the commit after d.
func Late(d time.Duration) Fault {
	return func(_ []storage.Write, apply func() error) error {
		time.AfterFunc(d, func() { _ = apply() }) // nobody waits for the outcome
		return ErrInjected
	}
}

// Replica returns a new view of the store. Its name and the seed decide its delays.
func (s *Replicated) Replica(name string) *Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leader == nil {
		s.leader = storage.NewMemory()
	}
	local := storage.NewMemory()
	return &Replica{Node: New(follower{local, s}, storage.Traits{}), store: s, name: name, local: local}
}

// Traits says that the replica lags.
func (r *Replica) Traits() storage.Traits { return storage.Traits{Name: "replicated", Lags: true} }

// Cut says whether calls fail, on their way there or back.
func (r *Replica) Cut(cut bool) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.cut = cut
}

// Freeze says whether calls are held, on their way there or back and whatever their deadlines, as in a stopped process.
func (r *Replica) Freeze(frozen bool) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if frozen && r.thawed == nil {
		r.thawed = make(chan struct{})
	} else if !frozen && r.thawed != nil {
		close(r.thawed)
		r.thawed = nil
	}
}

// draw returns up to limit. It keeps no state, so the order in which goroutines call it changes nothing.
func (r *Replica) draw(limit time.Duration, at time.Time, subject any) time.Duration {
	hash := fnv.New64a()
	fmt.Fprint(hash, r.name, at.UnixNano(), subject)
	return time.Duration(rand.NewPCG(r.store.Seed, hash.Sum64()).Uint64() % uint64(limit+1))
}

// travel is one way of a call.
func (r *Replica) travel(subject any) error {
	time.Sleep(r.draw(r.store.MaxDelay, time.Now(), subject))
	r.store.mu.Lock()
	thawed := r.thawed
	r.store.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if r.cut {
		return ErrInjected
	}
	return nil
}

// follow gives the copy the commits up to a version, and then those that have had the time to reach it.
func (r *Replica) follow(version uint64) {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, next := range s.log[r.applied:] {
		if uint64(r.applied) >= version && time.Since(next.at) < r.draw(s.MaxLag, next.at, "lag") {
			return
		}
		_, _ = r.local.Commit(context.Background(), next.writes) // its conditions hold as they did for the leader
		r.applied++
	}
}

func roundTrip[T any](r *Replica, subject any, call func() (T, error)) (none T, _ error) {
	if err := r.travel(subject); err != nil {
		return none, err
	}
	r.follow(0)
	result, err := call()
	if lost := r.travel(subject); lost != nil {
		return none, lost
	}
	return result, err
}

// Commit is the leader's, with the Node's faults.
func (r *Replica) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	writes = slices.Clone(writes)
	for i := range writes {
		writes[i].Value = bytes.Clone(writes[i].Value) // the log keeps it
	}
	return roundTrip(r, "commit", func() (uint64, error) {
		version, err := r.Node.Commit(ctx, writes)
		r.follow(version)
		return version, err
	})
}

// Get may lag.
func (r *Replica) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	return roundTrip(r, keys[:min(1, len(keys))], func() ([]storage.Record, error) { return r.Node.Get(ctx, keys) })
}

// Keys may lag.
func (r *Replica) Keys(ctx context.Context, within storage.Range) ([]storage.Key, error) {
	return roundTrip(r, within, func() ([]storage.Key, error) { return r.Node.Keys(ctx, within) })
}

// Shards may lag.
func (r *Replica) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return roundTrip(r, table, func() ([]uint16, error) { return r.Node.Shards(ctx, table, name) })
}

// Names may lag.
func (r *Replica) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return roundTrip(r, table, func() ([]string, error) { return r.Node.Names(ctx, table) })
}

// Sweep removes nothing, since a copy that dropped a record by itself would part from the log.
func (r *Replica) Sweep(context.Context) (time.Duration, error) { return -1, nil }

// Scan may lag.
func (r *Replica) Scan(ctx context.Context, within storage.Range, maxBytes int) (storage.Page, error) {
	return roundTrip(r, within, func() (storage.Page, error) { return r.Node.Scan(ctx, within, maxBytes) })
}
