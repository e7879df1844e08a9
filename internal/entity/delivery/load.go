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

// beginLoad reads the body of a line's first send once there is room, and those that follow if there is room for them too.
func (in *inbox) beginLoad(l *line) {
	q := in.queue
	in.loading = true
	if q.kind.bodies.Take(unknownSize, func() { q.target.Update(func() { in.load(l) }) }) {
		in.load(l)
	}
}

// load has room for one body.
func (in *inbox) load(l *line) {
	q := in.queue
	var bodies []body
	if !in.removed && l.hasSend() {
		in.upcoming(l, in.batch, func(send *Item) bool {
			if send.Message != nil {
				return true
			}
			hasRoom := bodies == nil || q.kind.tryTake(unknownSize, forReadingAhead)
			if hasRoom {
				bodies = append(bodies, body{send: send})
			}
			return hasRoom
		})
	}
	if bodies == nil {
		q.kind.bodies.Give(unknownSize)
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
		var kept, largest int64
		for _, b := range bodies {
			size := in.takeBody(b)
			kept += size
			largest = max(largest, size)
		}
		q.kind.bodies.Give(int64(len(bodies))*unknownSize - kept)
		if largest > 0 {
			in.batch = int(min(max(q.kind.inboxBytes()/largest, 1), longestBatch))
		}
		if failure != nil {
			in.faulted = true
			q.storeFailed()
		}
		in.loading = false
		in.loaded = first
		in.review()
	})
}

// hasFailed reports whether the read is worth another try.
func (b body) hasFailed() bool { return b.err != nil && !errors.Is(b.err, storage.ErrDamaged) }

// takeBody returns how much room the send keeps.
func (in *inbox) takeBody(b body) int64 {
	send, l := b.send, b.send.line
	switch {
	case in.sends[send.ID] != send || b.hasFailed():
		return 0
	case b.err != nil:
		send.Message = new(storev1.Message)
		send.Err = fmt.Errorf("%w: %w", records.ErrSchema, b.err)
	case !b.record.Found: // it has had its turn, or has been dropped
		l.sends = slices.DeleteFunc(l.sends, func(other *Item) bool { return other == send })
		l.drop(send)
		l.failing = l.failing && l.isWaiting()
		l.place()
		return 0
	default:
		send.Message, send.Err = records.DecodeMessage(b.record.Value)
		if send.Err != nil {
			send.Message = &storev1.Message{Body: b.record.Value}
		}
	}
	send.bytes = sizeOf(send.Message)
	in.bytes += send.bytes
	return send.bytes
}
