package storeclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Only the committer's goroutine calls what is in this file.

const (
	// callTimeout bounds one call of a backend that is reached over a network.
	callTimeout  = 5 * time.Second
	maxTries     = 8
	retryPause   = 20 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

// errRolledBack is final for a lease: what the node has in memory was built on commits that are gone.
var errRolledBack = fmt.Errorf("%w: the store has lost commits that it acknowledged, as in a restore or a failover: "+
	"stop every node, and then start them again", storage.ErrRefused)

// commit applies writes, of which the first is left for the lease's record. Unless the error is ErrUnknown, it is
// certain whether they have been applied.
func (c *Client) commit(writes []storage.Write) error {
	l := c.Lease()
	if c.ctx.Err() != nil {
		return core.ErrClosed
	}
	if !c.traits.Exclusive && l.version == 0 && len(writes) > 1 {
		// Version zero comes back when the record is removed, so a commit that expects it must be harmless however late.
		if err := c.commit(make([]storage.Write, 1)); errors.Is(err, ErrUnknown) {
			return core.ErrClosed // the writes are not in doubt
		} else if err != nil {
			return err
		} else if l != c.Lease() {
			return ErrLeaseLost
		}
	}
	l.commits++
	number := l.commits
	err := c.tryCommit(l, append(writes, l.initial...))
	if err != nil && !errors.Is(err, storage.ErrRefused) {
		err = c.findOut(l, number, err)
	}
	if err == nil {
		l.initial = nil
		if !c.traits.Exclusive {
			c.noteContact(l)
		}
	}
	return err
}

func (c *Client) tryCommit(l *Lease, writes []storage.Write) error {
	writer := &storev1.Writer{Commit: l.commits, Clock: c.clock.Load(), Revoked: c.leaving.Load()}
	if c.peers != nil {
		writer.Node = c.peers.NodeID()
	}
	writes[0] = storage.Put(l.key, records.Encode(writer)).If(l.version)
	ctx, cancel := c.callContext()
	defer cancel()
	version, err := c.backend.Commit(ctx, writes)
	c.rt.Yield()
	if err == nil {
		l.version = version
		if writer.GetRevoked() {
			c.cancel() // nothing may follow
		}
	}
	return err
}

// findOut returns nil if the commit of that number, which failed with cause, was applied all the same. It goes on
// until it knows, or the runtime closes.
//
// The lease's record has the number of the last commit. If that is an earlier one, ours may still be on its way.
// So an empty commit races it: both expect the same version, and only one can be applied.
func (c *Client) findOut(l *Lease, number uint64, cause error) error {
	inDoubt := !errors.Is(cause, storage.ErrConflict)
	for tries := 1; ; tries++ {
		var writer *storev1.Writer
		found, err := c.get([]storage.Key{l.key})
		if err == nil {
			writer, err = records.DecodeWriter(l.key.ID, found[0].Value)
		}
		switch {
		case err != nil && !inDoubt:
			return cause
		case err != nil:
		case writer.GetRevoked(): // which keeps the number
			c.replaceLease(l)
			if writer.GetCommit() == number {
				return nil
			}
			return ErrLeaseLost
		case !found[0].Found && l.version != 0 && !c.traits.Exclusive: // it was revoked long ago
			c.replaceLease(l)
			if inDoubt {
				return fmt.Errorf("%w: %w", ErrUnknown, ErrLeaseLost)
			}
			return ErrLeaseLost
		case found[0].Version < l.version && !c.traits.Exclusive && !c.traits.Lags: // so no commit can succeed
			return errRolledBack
		case writer.GetCommit() == number:
			l.version = found[0].Version
			return nil
		case c.traits.Exclusive || !inDoubt:
			return cause
		case writer.GetCommit() > number:
			l.version = found[0].Version
			return cause
		default:
			l.commits = number + 1
			if c.tryCommit(l, make([]storage.Write, 1)) == nil {
				return cause
			}
		}
		if c.pause(tries) != nil {
			return fmt.Errorf("%w: %w", ErrUnknown, cause)
		}
	}
}

// mayRetry reports whether a group that was not applied is worth another try, and then pauses.
// A server that has just restarted, or has a new leader, fails a commit for reasons that pass.
func (c *Client) mayRetry(err error, tries int) bool {
	final := err == nil || c.traits.Exclusive || errors.Is(err, storage.ErrRefused) || errors.Is(err, ErrUnknown)
	return !final && tries < maxTries && c.pause(tries) == nil
}

func (c *Client) pause(tries int) error {
	return core.Sleep(c.ctx, min(retryPause*time.Duration(tries), longestPause))
}

func (c *Client) callContext() (context.Context, context.CancelFunc) {
	if c.traits.Exclusive {
		return c.ctx, func() {}
	}
	return context.WithTimeout(c.ctx, callTimeout)
}
