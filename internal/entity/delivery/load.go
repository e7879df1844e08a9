package delivery

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A body's size is known only once it has been read. One that does not fit then is dropped, and is read again once it
// has room. So a small send never waits for room behind large ones.

// How many bodies an inbox reads at once, before it has seen their size and at most.
const (
	firstBatch   = 8
	longestBatch = 64
)

// body is the reading of one send. The store's reader writes record and err.
type body struct {
	send   *Item
	record storage.Record
	err    error
}

// beginLoad reads the body of a line's first send, and those that follow as far as there is room.
func (in *inbox) beginLoad(l *line) {
	q := in.queue
	in.loading = true
	if q.kind.reads.Take(unknownSize, func() { q.target.Update(func() { in.load(l) }) }) == nil {
		in.load(l)
	}
}

// load has room to read one body.
func (in *inbox) load(l *line) {
	q := in.queue
	var bodies []body
	if !in.removed && l.hasSend() {
		in.upcoming(l, in.batch, func(send *Item) bool {
			if send.Message != nil {
				return true
			}
			hasRoom := bodies == nil || tryTake(&q.kind.reads, unknownSize, forReadingAhead)
			if hasRoom {
				bodies = append(bodies, body{send: send})
			}
			return hasRoom
		})
	}
	if bodies == nil {
		q.kind.reads.Give(unknownSize)
		in.loading = false
		in.review()
		return
	}
	left := new(atomic.Int32)
	left.Store(int32(len(bodies)))
	for i := range bodies {
		b := &bodies[i]
		q.kind.Store.Load(q.shard.At(in.key).Inbox(b.send.ID), func(record storage.Record, err error) {
			b.record = record
			b.err = err
			if left.Add(-1) == 0 {
				in.endLoad(l, bodies)
			}
		})
	}
}

// endLoad takes the mutex.
func (in *inbox) endLoad(first *line, bodies []body) {
	q := in.queue
	var failure error
	for _, b := range bodies {
		if b.hasFailed() {
			failure = b.err
		}
	}
	q.warnOfRead(failure)
	q.target.Update(func() {
		in.loading = false
		in.loaded = first
		for _, b := range bodies {
			in.takeBody(b, first)
		}
		q.kind.reads.Give(int64(len(bodies)) * unknownSize)
		if failure != nil {
			in.faulted = true
			q.storeFailed()
		}
		in.review()
	})
}

// hasFailed reports whether the read is worth another try.
func (b body) hasFailed() bool { return b.err != nil && !errors.Is(b.err, storage.ErrDamaged) }

// decode returns a message in any case, so that the send can be parked.
func (b body) decode() (*storev1.Message, error) {
	if b.err != nil {
		return new(storev1.Message), fmt.Errorf("%w: %w", records.ErrSchema, b.err)
	}
	m, err := records.DecodeMessage(b.record.Value)
	if err != nil {
		m = &storev1.Message{Body: b.record.Value}
	}
	return m, err
}

// takeBody gives a send its body if there is room. The next send of the line first waits for that.
func (in *inbox) takeBody(b body, first *line) {
	send, l, kind := b.send, b.send.line, in.queue.kind
	if in.sends[send.ID] != send || b.hasFailed() {
		return
	}
	if b.err == nil && !b.record.Found { // it has had its turn, or has been dropped
		l.sends = slices.DeleteFunc(l.sends, func(other *Item) bool { return other == send })
		l.drop(send)
		l.failing = l.failing && l.isWaiting()
		l.place()
		return
	}
	m, err := b.decode()
	size := sizeOf(m)
	gate, isNext := kind.gateFor(size), l == first && l.sends[0] == send
	in.batch = int(min(max(kind.inboxBytes()/size, 1), longestBatch))
	switch {
	case send.bytes > 0: // it has waited for its room
	case isNext && in.turnsWaiting > 0:
		gate.Give(-size)
	case isNext && gate.TakeNow(size), tryTake(gate, size, forKeeping):
	case isNext:
		in.awaitRoom(send, size)
		return
	default:
		in.batch = 1
		return
	}
	send.Message = m
	send.Err = err
	if send.bytes == 0 {
		in.count(send, size)
	}
}

// awaitRoom lets other keys start meanwhile, unless too many wait already.
func (in *inbox) awaitRoom(send *Item, size int64) {
	q, gate := in.queue, in.queue.kind.gateFor(size)
	granted := func() {
		in.loading = false
		in.needsRoom = nil
		if in.sends[send.ID] == send {
			in.count(send, size)
		} else {
			gate.Give(size)
		}
		in.review()
	}
	in.loading = true
	if !q.kind.isCrowded() {
		free(&in.slot)
	}
	in.needsRoom = gate.Take(size, func() { q.target.Update(granted) })
	if in.needsRoom == nil {
		granted()
	}
}

// count notes the room that has been taken for a send.
func (in *inbox) count(send *Item, size int64) {
	send.bytes = size
	in.bytes += size
}
