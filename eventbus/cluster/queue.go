package cluster

import (
	"time"

	"github.com/vertigo/vertigo/internal/container"
)

const (
	// maxQueued is how many bytes may wait for one peer before sends are refused. One address cannot fill it.
	maxQueued = 2 * creditBytes

	// The window is how many bytes may be on their way to a peer. It keeps NATS from buffering more for a node than
	// it will, and follows the delay, so that on a slow link little waits ahead of other nodes' frames and of pings.
	firstWindow = 1 << 20
	minWindow   = 128 << 10
	maxWindow   = 4 << 20
	// allWindows is what all nodes together may have on its way to one node. NATS drops a client at 64 MiB.
	allWindows = 32 << 20
	growBelow  = 125 * time.Millisecond
	shrinkOver = 500 * time.Millisecond
	// confirmBytes is how much a node takes before it confirms at once.
	confirmBytes = minWindow / 4
)

// batch is encoded envelopes that fit in one frame.
type batch struct {
	data       []byte
	epoch      uint64 // of the envelopes' credit, or zero if there are none
	count      int
	uncredited int // the envelopes that no credit accounts for
}

// sentFrame is a frame with envelopes that its peer has yet to confirm.
type sentFrame struct {
	sequence         uint64
	size, uncredited int
	at               time.Time
}

// sendQueue is what waits for one peer, and what is on its way there. The link's mutex guards it.
type sendQueue struct {
	batches       container.FIFO[*batch]
	bytes         int
	pushed, taken uint64 // batches, ever

	unconfirmed      container.FIFO[sentFrame]
	inFlight, window int
	shrunkAt         time.Time
}

func (q *sendQueue) push(envelope []byte, epoch uint64, credited bool, batchSize int) {
	var b *batch
	if n := q.batches.Len(); n > 0 {
		b = q.batches.Items()[n-1]
	}
	if b == nil || b.epoch != epoch || len(b.data)+len(envelope) > batchSize {
		room := len(envelope)
		if b != nil && room < batchSize/2 { // the last batch has filled, so this batch is likely to
			room = batchSize
		}
		b = &batch{data: make([]byte, 0, room+frameOverhead), epoch: epoch}
		q.batches.Push(b)
		q.pushed++
	}
	before := len(b.data)
	b.data, b.count = appendEnvelope(b.data, envelope), b.count+1
	q.bytes += len(b.data) - before
	if !credited {
		b.uncredited++
	}
}

func (q *sendQueue) confirmedAll() bool { return q.batches.Len() == 0 && q.unconfirmed.Len() == 0 }

// mayTake reports whether a batch waits that the window has room for.
func (q *sendQueue) mayTake() bool { return q.batches.Len() > 0 && q.inFlight < q.window }

// take removes the oldest batch. The peer confirms it by the number of the frame that it goes in.
func (q *sendQueue) take(sequence uint64) *batch {
	b := q.batches.Pop()
	q.bytes, q.taken = q.bytes-len(b.data), q.taken+1
	q.unconfirmed.Push(sentFrame{sequence, len(b.data), b.uncredited, time.Now()})
	q.inFlight += len(b.data)
	return b
}

// confirm notes that the peer has dealt with the frames up to sequence.
func (q *sendQueue) confirm(sequence uint64, now time.Time, peers int) {
	limited, size := q.inFlight >= q.window, 0
	var delay time.Duration
	for q.unconfirmed.Len() > 0 && q.unconfirmed.Items()[0].sequence <= sequence {
		f := q.unconfirmed.Pop()
		size, delay = size+f.size, now.Sub(f.at)
	}
	q.inFlight -= size
	switch {
	case delay > shrinkOver && now.Sub(q.shrunkAt) > delay:
		q.window, q.shrunkAt = q.window/2, now
	case delay < growBelow && limited:
		q.window += size
	}
	q.window = max(minWindow, min(q.window, maxWindow, allWindows/max(1, peers)))
}

// forgetSent gives up on what is unconfirmed, and returns how many of its messages no credit accounts for.
func (q *sendQueue) forgetSent() (uncredited int) {
	for q.unconfirmed.Len() > 0 {
		uncredited += q.unconfirmed.Pop().uncredited
	}
	q.inFlight = 0
	return uncredited
}

// discard drops what waits, and returns how many of its messages no credit accounts for.
func (q *sendQueue) discard() (uncredited int) {
	for q.batches.Len() > 0 {
		uncredited += q.batches.Pop().uncredited
	}
	q.bytes, q.taken = 0, q.pushed
	return uncredited
}
