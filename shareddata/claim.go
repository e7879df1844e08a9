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
	// noticePatience is how long a node that expects a notice waits for it, since it may be lost.
	noticePatience = 500 * time.Millisecond
)

// pollPauses are for a node that nobody will tell. The test kit replays them, so they have no jitter.
var pollPauses = backoff.Policy{First: 2 * time.Millisecond, Longest: 100 * time.Millisecond}

// claim is one caller's attempt at a lock in the store. That caller is at the head of the node's queue, so a record
// that names this node's lease as its holder is left over from a release that failed.
//
// One goroutine acquires and another releases, so that no commit is left in doubt by a caller that gives up.
// Whichever is second, the end of the first goroutine or the caller's finish, starts the release.
type claim struct {
	stored   *stored
	key      storage.Key
	queue    lockQueue
	giveUp   context.CancelFunc
	oneEnded atomic.Bool
	acquired executor.Signal
	released executor.Signal // or the first try has failed

	// The fields below are written before acquired fires.
	lease         *storeclient.Lease // the last that was written to the record, as holder or waiter, or nil
	token         uint64             // of the last grant that was written, or zero
	contact       context.Context    // the client's, as of the last try
	err           error
	ahead         string      // the lease that is to have the lock just before this node, as of the last try
	reserved      reservation // the last that a try has found
	reservedSince time.Time
}

// reservation is a free lock's wait for one node.
type reservation struct {
	lease string
	token uint64
}

func (s *stored) newClaim(name string, queue lockQueue) *claim {
	c := &claim{stored: s, key: records.LockKey(name), queue: queue}
	c.takeKeptPlace()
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
	defer s.notices.forget(c.key.Name)
	fresh := false
	told := false
	for conflicts, polls := 0, 0; wanted.Err() == nil; {
		notice := s.notices.expect(c.key.Name) // before the read, so that no release falls between the two
		lease := s.client.Lease()
		granted, err := c.try(wanted, lease, fresh)
		c.contact = s.client.Contact()
		mayHaveLagged := told && s.client.Traits().Lags
		fresh = true
		told = false
		switch {
		case granted && lease.Context.Err() == nil && lease == s.client.Lease():
			return nil
		case errors.Is(err, errBelowFloor), err == nil && mayHaveLagged:
		case errors.Is(err, storage.ErrConflict):
			conflicts++
			fresh = conflicts > 1                  // the client has most often read the other node's write, in judging the conflict
			_ = s.afterConflict(wanted, conflicts) // the loop looks at wanted
		case err == nil || errors.Is(err, storeclient.ErrLeaseLost):
			conflicts = 0
			polls++
			told = c.awaitNotice(wanted, notice, polls)
			fresh = !told // a read has most often caught up with a notice, and to make sure costs a commit
		default:
			return notWritten(wanted, err)
		}
	}
	return core.ErrClosed // a caller that has given up does not look
}

// awaitNotice waits until it is time for another try, and reports whether a notice has said so.
func (c *claim) awaitNotice(wanted context.Context, notice *executor.Signal, polls int) bool {
	pause := pollPauses.Pause(polls)
	if c.stored.notices.nodeOf(wanted, c.ahead) != "" {
		pause = noticePatience
	}
	timer := c.stored.rt.AfterFunc(pause, notice.Fire)
	_ = notice.Wait(wanted) // the caller looks at wanted
	return timer.Stop()
}

// try takes the lock if this node may have it, and else makes sure that the node is among those that wait.
func (c *claim) try(wanted context.Context, lease *storeclient.Lease, fresh bool) (granted bool, err error) {
	c.ahead = ""
	lock, version, err := c.read(wanted, fresh)
	if err != nil {
		return false, err
	}
	wasHolder := lock.GetHolder() == lease.ID
	granted, err = c.mayTake(wanted, lease.ID, lock)
	if err != nil {
		return false, err
	}
	switch {
	case granted:
		lock.Token = max(lock.GetToken(), c.stored.floor.known.Load()) + 1
		lock.Holder = lease.ID
		lock.Waiting = without(lock.GetWaiting(), lease.ID)
	case slices.Contains(lock.GetWaiting(), lease.ID):
		c.lease = lease
		c.ahead = aheadOf(lease.ID, lock)
		return false, nil
	default:
		lock.Waiting = append(lock.Waiting, lease.ID)
	}
	if err = c.commit(lock, version); err != nil {
		return false, err
	}
	c.lease = lease
	if !granted {
		c.ahead = aheadOf(lease.ID, lock)
		if wasHolder {
			c.stored.notices.tellNext(c.key.Name, lock)
		}
		return false, nil
	}
	c.token = lock.GetToken()
	c.stored.sweeper.sweepIn(firstSweep)
	err = c.stored.floor.check(wanted, c.token)
	return err == nil, err
}

// aheadOf returns the lease that a waiting one follows.
func aheadOf(lease string, lock *storev1.Lock) string {
	if place := slices.Index(lock.GetWaiting(), lease); place > 0 {
		return lock.GetWaiting()[place-1]
	}
	return lock.GetHolder()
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
