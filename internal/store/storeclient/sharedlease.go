package storeclient

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// errRolledBack is final for a lease: what the node has in memory was built on commits that are gone.
var errRolledBack = fmt.Errorf("%w: the store has lost commits that it acknowledged, as in a restore or a failover: "+
	"stop every node, and then start them again", storage.ErrRefused)

// sharedLease is a node's lease on a store that others use too. Any of them may revoke it, which the next commit
// finds out, and the node then goes on under a new one. No commit is reported to have failed while it can still land.
//
// The committer owns fence, and alone writes lease, inTouch and rolledBack. Open sets place, and a close leaving.
type sharedLease struct {
	link    *link
	clock   *clock
	peers   *peers.Peers // nil outside a cluster
	changes *container.Hooks[func()]

	fence   *fence // of the current lease
	lease   atomic.Pointer[Lease]
	inTouch atomic.Pointer[contact]
	place   atomic.Uint32
	leaving atomic.Bool // the next commit is to end the lease

	rolledBack atomic.Bool // the last commit met errRolledBack
}

// contact is a time in which the client's commits have followed each other too closely for it to be taken for dead.
type contact struct {
	ctx   context.Context
	timer *time.Timer // which ends ctx
}

// begin takes a new lease, whose record the next commit stores.
func (s *sharedLease) begin() {
	lease := newLease(s.link)
	s.fence = &fence{link: s.link, clock: s.clock, key: records.WriterKey(lease.ID)}
	s.lease.Store(lease)
}

func (s *sharedLease) current() *Lease { return s.lease.Load() }

func (s *sharedLease) contact() context.Context {
	if current := s.inTouch.Load(); current != nil {
		return current.ctx
	}
	return s.current().Context
}

func (s *sharedLease) revocable() bool { return true }

func (s *sharedLease) ownWrites() int { return 1 }

func (s *sharedLease) commit(writes []storage.Write) error {
	if s.link.ctx.Err() != nil {
		return core.ErrClosed
	}
	lease := s.current()
	if s.fence.version == 0 && len(writes) > 1 {
		// Version zero comes back when the record is removed, so a commit that expects it must be harmless however late.
		switch err := s.commit(make([]storage.Write, 1)); {
		case errors.Is(err, ErrUnknown):
			return core.ErrClosed // the writes are not in doubt
		case err != nil:
			return err
		case lease != s.current():
			return ErrLeaseLost
		}
	}
	s.fence.commits++
	err := s.try(writes)
	if err != nil {
		err = s.findOut(err)
	}
	s.rolledBack.Store(errors.Is(err, errRolledBack))
	if err == nil {
		s.noteContact(lease)
	}
	return err
}

func (s *sharedLease) try(writes []storage.Write) error {
	writer := &storev1.Writer{Revoked: s.leaving.Load(), Place: s.place.Load(), Format: records.NewestFormat}
	writer.Host = []byte(stats.HostName())
	if s.peers != nil {
		writer.Node = s.peers.NodeID()
	}
	err := s.fence.try(writer, writes)
	if err == nil && writer.GetRevoked() {
		s.link.cancel() // nothing may follow
	}
	return err
}

// findOut judges the last commit by the number in the lease's record. If that is an earlier number, the commit may
// still be on its way. So an empty commit races it: both expect the same version, and only one can be applied.
func (s *sharedLease) findOut(cause error) error {
	f := s.fence
	number := f.commits
	return f.findOut(cause, func(record storage.Record, writer *storev1.Writer) (bool, error) {
		switch {
		case writer.GetRevoked(): // which keeps the number
			s.replace()
			if writer.GetCommit() == number {
				return true, nil
			}
			return true, ErrLeaseLost
		case !record.Found && f.version != 0: // the lease was revoked long ago
			s.replace()
			if inDoubt(cause) {
				return true, fmt.Errorf("%w: %w", ErrUnknown, ErrLeaseLost)
			}
			return true, ErrLeaseLost
		case record.Version < f.version && !s.link.traits.Lags: // so no commit can succeed
			return true, errRolledBack
		case writer.GetCommit() == number:
			f.version = record.Version
			return true, nil
		case !inDoubt(cause):
			return true, cause
		case writer.GetCommit() > number:
			f.version = record.Version
			return true, cause
		}
		f.commits = number + 1
		return s.try(make([]storage.Write, 1)) == nil, cause
	})
}

// replace follows the discovery that the lease is over.
func (s *sharedLease) replace() {
	if s.leaving.Load() {
		s.link.cancel()
		return
	}
	s.link.rt.Logger.Warn("another node has taken this one for dead, and has its keys and locks; it joins anew")
	s.current().end()
	s.begin()
	tell(s.changes)
}

// noteContact follows each commit that succeeds.
func (s *sharedLease) noteContact(lease *Lease) {
	const lasts = silentRounds * renewEvery
	current := s.inTouch.Load()
	if current != nil && current.timer.Stop() && current.ctx.Err() == nil {
		current.timer.Reset(lasts)
		return
	}
	ctx, cancel := context.WithCancel(lease.Context)
	s.inTouch.Store(&contact{ctx, s.link.rt.AfterFunc(lasts, cancel)})
}
