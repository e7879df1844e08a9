package storeclient

import (
	"context"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// soleLease is the lease on a store that no other process can use. Nobody revokes it, and a commit that has
// returned cannot land later, so one read of the record settles any doubt.
//
// lease never changes. A close sets closing, and the committer alone writes the other fields.
type soleLease struct {
	lease   *Lease
	fence   fence
	initial []storage.Write // what a new store needs, which goes with the first commit that is applied

	crashed          uint64 // see Client.Crashed; it never changes
	running, closing atomic.Bool
}

// takeSoleLease writes nothing, so that a store on a full disk can still be read.
func takeSoleLease(l *link, c *clock, initial []storage.Write) (*soleLease, error) {
	f := fence{link: l, clock: c, key: records.WriterKey(records.SoleWriter)}
	record, writer, err := f.read()
	if err != nil {
		return nil, err
	}
	c.Observe(writer.GetClock())
	f.version = record.Version
	f.commits = writer.GetCommit()
	s := &soleLease{lease: newLease(l), fence: f, initial: initial, crashed: writer.GetCrashed()}
	if writer.GetRunning() && l.rt.TestScheduler == nil {
		s.crashed = max(c.Now(), s.crashed+1)
	}
	return s, nil
}

func (s *soleLease) current() *Lease { return s.lease }

func (s *soleLease) contact() context.Context { return s.lease.Context }

func (s *soleLease) revocable() bool { return false }

func (s *soleLease) ownWrites() int { return 1 + len(s.initial) }

func (s *soleLease) commit(writes []storage.Write) error {
	f := &s.fence
	if f.link.ctx.Err() != nil {
		return core.ErrClosed
	}
	f.commits++
	err := f.try(&storev1.Writer{Running: !s.closing.Load(), Crashed: s.crashed}, append(writes, s.initial...))
	if err != nil {
		err = s.findOut(err)
	}
	if err == nil {
		s.initial = nil
		s.running.Store(true)
	}
	return err
}

func (s *soleLease) findOut(cause error) error {
	f := &s.fence
	return f.findOut(cause, func(record storage.Record, writer *storev1.Writer) (bool, error) {
		if writer.GetCommit() != f.commits {
			return true, cause
		}
		f.version = record.Version
		return true, nil
	})
}
