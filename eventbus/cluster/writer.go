package cluster

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/proto/wirev1"
)

const (
	maxBatch = 64 << 10
	// frameOverhead is room for all of a frame that is not an envelope, a table or a credit.
	frameOverhead = 256
)

// batchSize is how large a frame is let grow. The caller holds mu.
func (l *link) batchSize() int { return min(maxBatch, l.maxPayload-frameOverhead) }

func (l *link) Send(node string, pkt packet.Packet) (full bool, err error) {
	envelope := encodePacket(make([]byte, 0, 512), &pkt)
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peers[node]
	switch {
	case len(envelope) > l.maxPayload-frameOverhead:
		return false, fmt.Errorf("%w: %d bytes, and NATS carries %d", eventbus.ErrTooLarge, len(envelope), l.maxPayload-frameOverhead)
	case l.closing:
		return false, errClosed
	case !l.stats.Connected:
		return false, ErrDisconnected
	case p == nil:
		return false, ErrUnreachable
	case p.consumesNothing && isMessage(&pkt):
		return false, eventbus.ErrNoHandlers
	}
	credited := isMessage(&pkt)
	if credited && (p.queue.bytes >= maxQueued || !p.spending.spend(creditKeyOf(&pkt), pkt.Window, len(envelope))) {
		l.refusedSend = true
		return true, nil
	}
	p.queue.push(envelope, p.spending.epoch, credited, l.batchSize())
	l.stats.Sent++
	if p.queue.mayTake() {
		l.markDue(p)
	}
	return false, nil
}

// isMessage reports whether a packet is for a consumer, and so needs credit.
func isMessage(p *packet.Packet) bool {
	return p.Kind == packet.SendPacket || p.Kind == packet.PublishPacket
}

// write publishes what is due, until the link ends and it has sent the last frame.
func (l *link) write() {
	var due []*peer
	for ended := false; !ended; {
		lapsed := false
		select {
		case <-l.wake:
		case <-l.soonTimer.C:
			lapsed = true
		case <-l.alive.Done():
			ended = true
		}
		maxPayload := int(l.conn.MaxPayload()) // an account's limit comes late, and a reload changes it
		l.mu.Lock()
		l.maxPayload = cmp.Or(maxPayload, l.maxPayload)
		if lapsed {
			l.soonArmed = false
			for _, p := range l.peers {
				if p.dueSoon {
					l.markDue(p)
				}
			}
		}
		clear(due)
		due, l.due = l.due, due[:0]
		l.mu.Unlock()
		for _, p := range due {
			l.writeTo(p)
		}
	}
}

func (l *link) writeTo(p *peer) {
	l.mu.Lock()
	var frames []*batch
	wasFull := p.queue.bytes >= maxQueued
	p.due = false
	if l.peers[p.id] == p {
		frames = l.framesFor(p)
	}
	first := p.sent + 1
	p.sent += uint64(len(frames))
	l.progress.WakeAll()
	l.mu.Unlock()
	for i, frame := range frames {
		l.publish(p, first+uint64(i), frame)
	}
	if wasFull {
		l.offerRoom()
	}
}

// framesFor returns what is to go to a peer now, in order. The caller holds mu.
//
// Credit goes ahead of answers, so that a requester's next message finds it. Tables go ahead of envelopes, so that
// a node knows of a consumer before it handles anything sent after that consumer was registered.
func (l *link) framesFor(p *peer) (frames []*batch) {
	status := &wirev1.Frame{WantsTable: p.wantsTable, Missed: p.missed, Received: p.dealtWith, Suspects: p.suspects}
	status.UsesStore = l.usesStore.Load()
	if p.sendTable {
		status.Host = []byte(stats.HostName())
	}
	if p.inSync {
		status.Acknowledged = p.version
	}
	p.dueSoon, p.wantsTable, p.missed, p.suspects, p.unconfirmed = false, false, false, nil, 0
	add := func(frame *wirev1.Frame) {
		data, _ := proto.Marshal(frame) // a frame's only strings are ids
		frames = append(frames, &batch{data: data})
	}
	size := 0
	for _, credit := range p.takeCredits() {
		size += len(credit.GetAddress()) + len(credit.GetGroup()) + 48
		if size > l.batchSize() && len(status.GetCredits()) > 0 {
			add(status)
			status, size = new(wirev1.Frame), len(credit.GetAddress())+len(credit.GetGroup())+48
		}
		status.Credits = append(status.Credits, credit)
	}
	add(status)
	for _, table := range l.tableFor(p) {
		add(&wirev1.Frame{Table: table})
	}
	for p.queue.mayTake() {
		// The first batch shares a frame with the status, if the status is all there is and both fit.
		shares := len(frames) == 1 && frames[0].count == 0 && len(frames[0].data)+len(p.queue.batches.Items()[0].data) <= l.batchSize()
		if !shares {
			frames = append(frames, p.queue.take(p.sent+uint64(len(frames))+1))
			continue
		}
		b := p.queue.take(p.sent + 1)
		b.data, frames[0] = append(b.data, frames[0].data...), b
	}
	var drained uint64
	if p.inSync && p.queue.taken >= p.drainedAt {
		drained = p.version
	}
	last := frames[len(frames)-1]
	last.data = appendClosing(last.data, drained, l.leaving)
	return frames
}

// publish sends one frame. A frame that fails still takes its number, so the peer sees the gap, and writeOff counts the loss.
func (l *link) publish(p *peer, sequence uint64, b *batch) {
	_ = l.conn.PublishRequest(p.inbox, p.bounce, appendOrigin(b.data, l.id, sequence, b.epoch))
}

// offerRoom has the bus try again if a send has been refused. The caller holds none of the link's locks but events.
func (l *link) offerRoom() {
	l.mu.Lock()
	refused := l.refusedSend
	l.refusedSend = false
	l.mu.Unlock()
	if refused {
		l.bus.HasRoom()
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
	l.logging.Do(func() { due = true })
	if due {
		l.logger().Warn("messages may not have reached their node", "node", node, "error", cause, "total", total)
	}
}
