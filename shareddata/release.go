package shareddata

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// maxReleaseConflicts bounds one try at a release, which its caller waits for.
	maxReleaseConflicts = 16
	// placeTime is how long a place in line is kept for the node's next caller, which may have given up.
	placeTime = 50 * time.Millisecond
)

// The test kit replays releasePauses, so they have no jitter.
var releasePauses = backoff.Policy{First: 20 * time.Millisecond, Longest: 5 * time.Second}

// release passes the node's queue on after one try, and goes on trying by itself. Its writes are conditional and
// name its own token, so a late one cannot undo a later grant.
func (c *claim) release() {
	s := c.stored
	keptPlace, err := c.undo(true, c.queue.hasWaiters())
	if keptPlace {
		s.keptPlaces.Store(c.key.Name, c)
	}
	c.queue.leave()
	c.released.Fire()
	if keptPlace {
		c.dropUnclaimedPlace()
	}
	if err == nil {
		return
	}
	s.rt.Logger.Warn("a lock could not be released in the store; trying again", "lock", c.key.Name, "error", err)
	for failures, last := 1, false; err != nil && !errors.Is(err, ErrSchema) && !last; failures++ {
		last = s.sleep(s.closing, releasePauses.Pause(failures)) != nil
		// Once it has held the lock, any place among the waiters is a later claim's.
		_, err = c.undo(c.token == 0, false)
	}
}

// takeKeptPlace makes it this claim's job to undo a place that the last one has kept.
func (c *claim) takeKeptPlace() {
	last, kept := c.stored.keptPlaces.LoadAndDelete(c.key.Name)
	if kept {
		c.lease = last.(*claim).lease
	}
}

// dropUnclaimedPlace only saves time. A claim that loses its place takes another, and the other nodes pass over a
// place that is left.
func (c *claim) dropUnclaimedPlace() {
	_ = c.stored.sleep(c.stored.closing, placeTime) // a node that closes drops it at once
	if c.stored.keptPlaces.CompareAndDelete(c.key.Name, c) {
		_, _ = c.undo(true, false)
	}
}

// undo takes the claim's grant out of the record and, if asked to, its place among the waiters. With again, a grant
// that other nodes wait for becomes a place behind them. That saves the node's next claim a commit, which would race
// the next holder's.
func (c *claim) undo(waiter, again bool) (keptPlace bool, _ error) {
	for conflicts := 0; c.lease != nil; conflicts++ {
		lock, version, err := c.read(context.Background(), conflicts > 1)
		if err != nil {
			return false, err
		}
		keptPlace = false
		switch {
		case lock.GetHolder() == c.lease.ID && lock.GetToken() == c.token:
			lock.Holder = ""
			keptPlace = again && len(lock.GetWaiting()) > 0
			if keptPlace {
				lock.Waiting = append(lock.Waiting, c.lease.ID)
			}
		case waiter && slices.Contains(lock.GetWaiting(), c.lease.ID):
			lock.Waiting = without(lock.GetWaiting(), c.lease.ID)
		default:
			return false, nil // a read sees this node's own commits, so it is not there
		}
		err = c.commit(lock, version)
		if err == nil {
			c.stored.notices.tellNext(c.key.Name, lock)
			return keptPlace, nil
		}
		if !errors.Is(err, storage.ErrConflict) {
			return false, err
		}
		if c.stored.afterConflict(c.stored.closing, conflicts) != nil || conflicts == maxReleaseConflicts {
			return false, err
		}
	}
	return false, nil
}
