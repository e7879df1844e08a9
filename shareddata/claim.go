package shareddata

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// reservationTime is how long a free lock is kept for the node that is next in line, which may have stalled.
	reservationTime = 2 * time.Second
	// maxReleaseConflicts bounds one try at a release, which its caller waits for.
	maxReleaseConflicts = 16
)

// The test kit replays these pauses, so they have no jitter.
var (
	pollPauses    = backoff.Policy{First: 2 * time.Millisecond, Longest: 100 * time.Millisecond}
	releasePauses = backoff.Policy{First: 20 * time.Millisecond, Longest: 5 * time.Second}
)

// claim is one caller's attempt at a lock in the store. That caller is at the head of the node's queue, so a record
// that names this node's lease as its holder is left over from a release that failed.
//
// One goroutine acquires and another releases, so that no commit is left in doubt by a caller that gives up.
// Whichever is second, the end of the first goroutine or the caller's finish, starts the release.
type claim struct {
	stored   *stored
	key      storage.Key
	passOn   func() // the node's queue
	giveUp   context.CancelFunc
	oneEnded atomic.Bool
	acquired executor.Signal
	released executor.Signal // or the first try has failed

	// The fields below are written before acquired fires.
	lease         *storeclient.Lease // the last that was written to the record, as holder or waiter, or nil
	token         uint64             // of the last grant that was written, or zero
	contact       context.Context    // the client's, as of the last try
	err           error
	reserved      reservation // the last that a try has found
	reservedSince time.Time
}

// reservation is a free lock's wait for one node.
type reservation struct {
	lease string
	token uint64
}

func (s *stored) newClaim(name string, passOn func()) *claim {
	c := &claim{stored: s, key: records.LockKey(name), passOn: passOn}
	var wanted context.Context
	wanted, c.giveUp = context.WithCancel(s.closing)
	s.held.Add(1)
	s.start(func() {
		c.err = c.acquire(wanted)
		c.acquired.Fire()
		if c.oneEnded.Swap(true) {
			c.release()
		}
	})
	return c
}

// await returns nil if the caller holds the lock.
func (c *claim) await(ctx context.Context) error {
	if err := c.acquired.Wait(ctx); err != nil {
		return err
	}
	switch {
	case c.err != nil:
		return c.err
	case c.lease.Context.Err() != nil:
		return storeclient.ErrLeaseLost
	}
	return ctx.Err()
}

// finish has the claim undone, and waits for one try at that unless ctx has ended.
func (c *claim) finish(ctx context.Context) {
	c.giveUp()
	if c.oneEnded.Swap(true) {
		c.stored.start(c.release)
	}
	c.stored.held.Done()
	_ = c.released.Wait(ctx) // the release goes on either way
}

func (c *claim) acquire(wanted context.Context) error {
	s := c.stored
	for tries, conflicts, polls := 0, 0, 0; wanted.Err() == nil; tries++ {
		lease := s.client.Lease()
		granted, err := c.try(wanted, lease, tries > 0)
		c.contact = s.client.Contact()
		switch {
		case granted && lease.Context.Err() == nil && lease == s.client.Lease():
			return nil
		case errors.Is(err, storage.ErrConflict):
			conflicts++
			_ = s.afterConflict(wanted, conflicts) // the loop looks at wanted
		case err == nil || errors.Is(err, storeclient.ErrLeaseLost):
			conflicts = 0
			polls++
			_ = s.sleep(wanted, pollPauses.Pause(polls)) // likewise
		default:
			return notWritten(wanted, err)
		}
	}
	return core.ErrClosed // a caller that has given up does not look
}

// try takes the lock if this node may have it, and else makes sure that the node is among those that wait.
func (c *claim) try(wanted context.Context, lease *storeclient.Lease, fresh bool) (granted bool, err error) {
	lock, version, err := c.read(wanted, fresh)
	if err != nil {
		return false, err
	}
	if granted, err = c.mayTake(wanted, lease.ID, lock); err != nil {
		return false, err
	}
	switch {
	case granted:
		lock.Token, lock.Holder, lock.Waiting = lock.GetToken()+1, lease.ID, without(lock.GetWaiting(), lease.ID)
	case slices.Contains(lock.GetWaiting(), lease.ID):
		c.lease = lease
		return false, nil
	default:
		lock.Waiting = append(lock.Waiting, lease.ID)
	}
	if err = c.commit(lock, version); err != nil {
		return false, err
	}
	c.lease = lease
	if granted {
		c.token = lock.GetToken()
	}
	return granted, nil
}

// mayTake reports whether a lease may take the lock. It drops from lock the holder and the waiters that are gone.
func (c *claim) mayTake(ctx context.Context, lease string, lock *storev1.Lock) (bool, error) {
	if holder := lock.GetHolder(); holder != "" && holder != lease {
		if gone, err := c.isGone(ctx, holder); !gone {
			return false, err
		}
	}
	lock.Holder = ""
	for ; len(lock.Waiting) > 0 && lock.Waiting[0] != lease; lock.Waiting = lock.Waiting[1:] {
		if gone, err := c.isGone(ctx, lock.Waiting[0]); err != nil {
			return false, err
		} else if gone {
			continue
		}
		if kept := (reservation{lock.Waiting[0], lock.GetToken()}); kept != c.reserved {
			c.reserved = kept
			c.reservedSince = time.Now()
		}
		// Each node waits for all those ahead of it, so that the next in line is the first to move up.
		ahead := slices.Index(lock.Waiting, lease)
		if ahead < 0 || time.Since(c.reservedSince) < time.Duration(ahead)*reservationTime {
			return false, nil
		}
		lock.Waiting = lock.Waiting[ahead:]
		break
	}
	return true, nil
}

func (c *claim) isGone(ctx context.Context, lease string) (bool, error) {
	holds, err := c.stored.client.Holds(ctx, lease)
	return err == nil && !holds, err
}

// release passes the node's queue on after one try, and goes on trying by itself. Its writes are conditional and
// name its own token, so a late one cannot undo a later grant.
func (c *claim) release() {
	s := c.stored
	err := c.undo(true)
	c.passOn()
	c.released.Fire()
	if err == nil {
		return
	}
	s.rt.Logger.Warn("a lock could not be released in the store; trying again", "lock", c.key.Name, "error", err)
	for failures, last := 1, false; err != nil && !errors.Is(err, ErrSchema) && !last; failures++ {
		last = s.sleep(s.closing, releasePauses.Pause(failures)) != nil
		// Once it has held the lock, any place among the waiters is a later claim's.
		err = c.undo(c.token == 0)
	}
}

// undo takes the claim's grant out of the record and, if asked to, its place among the waiters.
func (c *claim) undo(waiter bool) error {
	for conflicts := 0; c.lease != nil; conflicts++ {
		lock, version, err := c.read(context.Background(), conflicts > 0)
		if err != nil {
			return err
		}
		switch {
		case lock.GetHolder() == c.lease.ID && lock.GetToken() == c.token:
			lock.Holder = ""
		case waiter && slices.Contains(lock.GetWaiting(), c.lease.ID):
			lock.Waiting = without(lock.GetWaiting(), c.lease.ID)
		default:
			return nil // a read sees this node's own commits, so it is not there
		}
		if err = c.commit(lock, version); !errors.Is(err, storage.ErrConflict) {
			return err
		}
		if c.stored.afterConflict(c.stored.closing, conflicts) != nil || conflicts == maxReleaseConflicts {
			return err
		}
	}
	return nil
}

func (c *claim) read(ctx context.Context, fresh bool) (*storev1.Lock, uint64, error) {
	record, err := c.stored.read(ctx, c.key, fresh)
	if err != nil {
		return nil, 0, err
	}
	lock, err := records.DecodeLock(record)
	if err != nil {
		return nil, 0, asSchema(err)
	}
	return lock, record.Version, nil
}

// commit waits for the outcome, whatever the caller has done.
func (c *claim) commit(lock *storev1.Lock, version uint64) error {
	lock.Format = records.Format
	return c.stored.client.Commit(context.Background(), storage.Put(c.key, records.Encode(lock)).If(version))
}

func without(leases []string, lease string) []string {
	return slices.DeleteFunc(leases, func(other string) bool { return other == lease })
}
