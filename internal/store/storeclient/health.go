package storeclient

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// Only a commit shows that a store is well, since a full disk can still be read. A shared store has one each second,
// which renews the lease. An exclusive one that is idle has none, and is given a trial when somebody asks.
const (
	// silenceLimit is how long a store may take no commit. It is less than the others wait to revoke a lease.
	silenceLimit = 4 * time.Second
	// proofLasts is how long a trial's result stands, and how long any commit spares a trial its own.
	proofLasts = time.Second
)

var errSilent = fmt.Errorf("the store has taken no commit for %v", silenceLimit)

// pulse is how the latest tries at a commit have ended. Any goroutine may use it.
type pulse struct {
	mu        sync.Mutex
	succeeded time.Time // zero until one has
	failure   error     // the latest since then
}

func (p *pulse) note(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		p.succeeded = time.Now()
		p.failure = nil
	case !errors.Is(err, storage.ErrConflict):
		p.failure = err
	}
}

func (p *pulse) read() (succeeded time.Time, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.succeeded, p.failure
}

// trial opens the store if need be, makes a commit that changes nothing, and sees that the disk has room.
// The callers of the moment share it.
type trial struct {
	began time.Time
	done  executor.Latch
	ended time.Time // zero until then; the source's mutex guards it
	err   error     // written before done opens
}

// Health returns why the runtime cannot commit to its store, or nil. It waits only for a trial, and for silenceLimit
// at most. A cluster's own store counts once it has been asked for, since a node may use nothing but the bus.
func Health(ctx context.Context, rt *core.Runtime) error {
	s := sources.Of(rt)
	if c := s.client.Load(); c != nil && c.watcher != nil {
		succeeded, failure := c.link.pulse.read()
		if !succeeded.IsZero() {
			return c.watcher.own.health(time.Since(succeeded), failure)
		}
	}
	t := s.currentTrial()
	if t == nil {
		return nil
	}
	limit, cancel := context.WithDeadline(ctx, t.began.Add(silenceLimit))
	defer cancel()
	err := t.done.Wait(limit)
	switch {
	case err == nil:
		return t.err
	case ctx.Err() != nil:
		return fmt.Errorf("the store has not answered yet: %w", err)
	}
	return errSilent
}

// currentTrial returns nil if there is no store to try, or the runtime is closing.
func (s *source) currentTrial() *trial {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backend == nil && s.unopened == nil || s.rt.Closing() {
		return nil
	}
	if t := s.trial; t != nil && (t.ended.IsZero() || time.Since(t.ended) < proofLasts) {
		return t
	}
	t := &trial{began: time.Now()}
	t.done.Add(1)
	s.trial = t
	s.rt.Go(role, func() {
		defer t.done.Done()
		t.err = tryStore(s.rt)
		s.mu.Lock()
		defer s.mu.Unlock()
		t.ended = time.Now()
	})
	return t
}

func tryStore(rt *core.Runtime) error {
	c, err := Of(context.Background(), rt) // a close ends it
	if err != nil {
		return err
	}
	succeeded, failure := c.link.pulse.read()
	if failure != nil || time.Since(succeeded) >= proofLasts {
		if err := c.commitVital(records.CatchUp()...); err != nil {
			return fmt.Errorf("the store takes no commit: %w", err)
		}
	}
	disk, hasDisk := c.link.backend.(storage.RoomChecker)
	if !hasDisk {
		return nil
	}
	if err := disk.CheckRoom(); err != nil {
		return fmt.Errorf("the store's disk takes no more: %w", err)
	}
	return nil
}

// health is given the time since the last commit, and the latest failure after that.
func (s *sharedLease) health(silence time.Duration, failure error) error {
	switch {
	case s.rolledBack.Load():
		return errRolledBack
	case silence >= silenceLimit && failure != nil:
		return fmt.Errorf("%w, and this node may have lost its lease: %w", errSilent, failure)
	case silence >= silenceLimit:
		return fmt.Errorf("%w, and this node may have lost its lease", errSilent)
	case s.contact().Err() != nil && !s.link.rt.Closing():
		return ErrLeaseLost
	}
	return nil
}

// Broken returns why the runtime can never commit again, though a new one could, or else nil. It does not wait.
func Broken(rt *core.Runtime) error {
	c := sources.Of(rt).client.Load()
	if c != nil && c.watcher != nil && c.watcher.own.rolledBack.Load() {
		return errRolledBack
	}
	return nil
}
