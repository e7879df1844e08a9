package entity

import (
	"fmt"

	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// shardState is what a shard is to this node, in one epoch:
//
//	elsewhere → arriving → owned → draining → drained → elsewhere
//
// It may skip ahead, but never goes back, so once a call has been turned away, so is every later one in that epoch.
// That is what keeps a sender's calls in order through a move.
type shardState uint32

const (
	owned shardState = iota // as every shard is, where the store is not shared
	elsewhere
	arriving // the record gives it to this node, which has yet to catch up
	draining // it takes few calls; see drain.go
	drained  // it has no calls, and the record is about to give it to another
)

// state may be called without the mutex, under which it changes.
func (s *shard) state() shardState { return shardState(s.stateWord.Load()) }

func (s *shard) setState(t shardState) { s.stateWord.Store(uint32(t)) }

// delivers reports whether stored sends and reminders have turns. The caller holds the mutex.
func (s *shard) delivers() bool {
	return (s.state() == owned || s.state() == draining && s.route.drain.sparing) && s.host.delivers()
}

func (k *kind) ownedShards() (n int) {
	for i := range k.shards {
		if k.shards[i].state() != elsewhere {
			n++
		}
	}
	return n
}

// follow takes the mutex, and brings the shard into line with the record.
func (s *shard) follow(o records.Ownership, lease *storeclient.Lease) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	r, before := s.route, s.state()
	mine := o.Owner.Lease == lease.ID && lease.Context.Err() == nil
	moved := o.Epoch != r.epoch
	if before != elsewhere && (!mine || moved) {
		s.abandon()
	}
	if moved {
		r.epoch, r.owner, r.rejects, r.movedAt = o.Epoch, o.Owner, rejectsNone, s.kind.rt.Now()
		r.learned = s.kind.registry.client.Load().Clock()
		if mine {
			r.lease = lease
			s.crashed.Store(o.Crashed)
			s.setState(arriving)
			s.kind.placement.Wake()
		} else if r.posted {
			s.postAgain()
		}
	}
	if r.promised = o.Next != o.Owner; r.promised {
		s.beginDrain()
	}
	if moved || s.state() != before {
		s.routeHeld()
	}
}

// serve takes the mutex, and opens a shard that has arrived in that epoch. A volatile kind's has no ledger.
func (s *shard) serve(epoch uint64, l *ledger.Ledger) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if s.state() != arriving || s.route.epoch != epoch {
		return
	}
	s.setState(owned)
	s.setLedger(l)
	if s.host == nil || s.unserved || s.route.promised {
		s.beginDrain()
	}
	s.routeHeld()
	s.pump = true
}

// The caller of each method below holds the mutex.

// abandon forgets the shard. After a hand-over it has no calls. After a lost lease, those that have not begun wait
// for the next owner, and the rest cannot commit.
func (s *shard) abandon() {
	s.setState(elsewhere)
	s.answerAllWatchers()
	for _, e := range s.entities {
		s.evict(e.stay)
		for c := range e.queue.All() {
			s.takeBack(c)
		}
		e.commitErr = fmt.Errorf("%w: %w", ErrNotCommitted, storeclient.ErrLeaseLost)
		s.advance(e)
	}
	s.deliveries.Reset()
	s.setLedger(nil)
	s.failing.Store(0)
	s.parked.Store(0)
}

// takeBack has a call that is queued wait for the shard's next owner.
func (s *shard) takeBack(c *call) {
	if c.stored != nil || c.op == opWork || c.op == opSweep { // a volatile entity's reminder too
		s.refuse(c, errSkipped)
		return
	}
	s.pop(c)
	c.host.uncount(c)
	s.callEnded()
	s.hold(c)
}
