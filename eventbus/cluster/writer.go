package cluster

import (
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/transport"
	"github.com/vertigo/vertigo/proto/wirev1"
)

const (
	// maxQueued is how many bytes may wait for the network before sends are refused.
	maxQueued = 32 << 20
	maxBatch  = 64 << 10
	// frameOverhead is room for all of a frame that is not an envelope or a table.
	frameOverhead = 256
)

// batchSize is how large a frame is let grow. The caller holds mu.
func (l *link) batchSize() int { return min(maxBatch, l.maxPayload-frameOverhead) }

func (l *link) Send(node string, packet *transport.Packet) (full bool, err error) {
	envelope := encodePacket(make([]byte, 0, 512), packet)
	size := len(envelope)
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peers[node]
	switch {
	case size > l.maxPayload-frameOverhead:
		return false, fmt.Errorf("%w: %d bytes, and NATS carries %d", eventbus.ErrTooLarge, size, l.maxPayload-frameOverhead)
	case l.leaving:
		return false, errClosed
	case !l.stats.Connected:
		return false, ErrDisconnected
	case p == nil:
		return false, ErrUnreachable
	case l.queued >= maxQueued && packet.Kind != transport.AnswerPacket:
		l.refusedSend = true
		return true, nil
	}
	if n := len(p.batches); n == 0 || len(p.batches[n-1].data)+size > l.batchSize() {
		room := size
		if n > 0 { // one has filled, so this one is likely to
			room = max(size, l.batchSize())
		}
		p.batches = append(p.batches, batch{data: make([]byte, 0, room+frameOverhead/2)})
	}
	b := &p.batches[len(p.batches)-1]
	before := len(b.data)
	b.data, b.count = appendEnvelope(b.data, envelope), b.count+1
	l.queued += len(b.data) - before
	l.stats.Sent++
	l.markDue(p)
	return false, nil
}

// write publishes what is due, until the link ends and it has sent the last.
func (l *link) write() {
	for ended := false; !ended; {
		select {
		case <-l.wake:
		case <-l.alive.Done():
			ended = true
		}
		l.mu.Lock()
		due := l.due
		l.due = nil
		l.mu.Unlock()
		for _, p := range due {
			l.writeTo(p)
		}
	}
}

func (l *link) writeTo(p *peer) {
	l.mu.Lock()
	batches, tables := p.batches, l.tableFor(p)
	status := &wirev1.Frame{WantsTable: p.wantsTable, Missed: p.missed, Leaving: l.leaving}
	if p.inSync {
		status.Acknowledged = p.version
	}
	p.due, p.batches, p.wantsTable, p.missed = false, nil, false, false
	l.mu.Unlock()

	// Tables go first, so that a node knows of a consumer before it handles anything sent after that was registered.
	for _, table := range tables {
		data, _ := proto.Marshal(&wirev1.Frame{Table: table}) // it has no string that could be invalid
		l.publish(p, batch{data: data})
	}
	if len(batches) == 0 {
		batches = append(batches, batch{})
	}
	written := 0
	for i, b := range batches {
		if written += len(b.data); i == len(batches)-1 {
			b.data, _ = proto.MarshalOptions{}.MarshalAppend(b.data, status) // nor has this
		}
		l.publish(p, b)
	}

	l.mu.Lock()
	l.queued -= written
	relieved := l.refusedSend && l.queued < maxQueued
	l.refusedSend = l.refusedSend && !relieved
	l.mu.Unlock()
	if relieved {
		l.bus.HasRoom()
	}
}

// publish sends one frame. One that fails still takes its number, so that the peer sees the gap.
func (l *link) publish(p *peer, b batch) {
	p.sent++
	bounce := l.subject(l.id, strconv.Itoa(b.count)+"="+p.id)
	if err := l.conn.PublishRequest(l.subject(p.id, "in"), bounce, appendOrigin(b.data, l.id, p.sent)); err != nil {
		l.countUndelivered(p.id, b.count, err)
	}
}

func (l *link) countUndelivered(node string, count int, cause error) {
	if count <= 0 {
		return
	}
	l.mu.Lock()
	l.stats.Undelivered += uint64(count)
	total := l.stats.Undelivered
	l.mu.Unlock()
	due := false // noted, because Do holds a lock, and the log may be slow
	if l.logging.Do(func() { due = true }); due {
		l.logger().Warn("messages did not reach their node", "node", node, "error", cause, "total", total)
	}
}
