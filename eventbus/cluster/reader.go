package cluster

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// receive runs on the subscription's goroutine.
func (l *link) receive(msg *nats.Msg) {
	l.events.Lock()
	defer l.events.Unlock()
	last := msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:]
	if last == "in" {
		l.receiveFrame(msg.Data)
		return
	}
	node, isBounce := strings.CutPrefix(last, bouncePrefix)
	if !isBounce || msg.Header.Get("Status") != "503" {
		l.countMalformed()
		return
	}
	l.drop(node, ErrUnreachable)
}

func (l *link) countMalformed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Malformed++
}

func (l *link) receiveFrame(data []byte) {
	frame, envelopes, err := l.reader.split(data)
	if err != nil || !l.Knows(frame.GetNode()) && !l.isOtherNode(frame.GetNode()) { // Knows saves matching the name each time
		l.countMalformed()
		return
	}
	if l.refuseFrame(frame, len(envelopes)) {
		return
	}
	p, interrupted, lost := l.noteFrame(frame, len(envelopes))
	if interrupted { // a request or its answer may have been among the lost frames
		p.stale = nil
		l.countUndelivered(p.id, lost, ErrUnreachable)
		l.bus.Interrupt(p.id, ErrUnreachable)
	}
	if frame.GetTable() != nil {
		l.applyTable(p, frame.GetTable())
	}
	if interrupted || frame.GetTable() != nil || len(frame.GetCredits()) > 0 {
		l.offerRoom()
	}
	if p.wasSilent { // a sender may have passed the peer over, to wait for another
		l.bus.HasRoom()
	}
	l.reader.from, l.reader.size, l.reader.routed = p, len(data), 0
	l.finishFrame()
}

// finishFrame routes the envelopes of the frame in hand that have not been routed yet. The caller holds events.
func (l *link) finishFrame() {
	r := &l.reader
	p, frame, pkt := r.from, &r.frame, &r.packet
	for ; r.routed < len(r.envelopes); r.routed++ {
		envelope := r.envelopes[r.routed]
		ok := decodePacket(envelope, pkt)
		if ok && frame.GetCreditEpoch() != 0 && isMessage(pkt) {
			pkt.Account, pkt.Size = l.accountFor(p, creditKeyOf(pkt), frame.GetCreditEpoch()), len(envelope)
		}
		if !ok || !l.bus.Receive(p.id, pkt) {
			l.countMalformed()
		}
	}
	r.from = nil
	l.noteDealtWith(p, frame, len(r.envelopes), r.size)
	if frame.GetLeaving() {
		l.drop(p.id, errNodeClosed)
	}
}

func (l *link) noteDealtWith(p *peer, frame *wirev1.Frame, envelopes, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p.dealtWith = frame.GetSequence()
	if frame.GetDrained() > p.drained {
		p.drained = frame.GetDrained()
		l.progress.WakeAll()
	}
	if envelopes == 0 {
		return
	}
	p.unconfirmed += size
	if p.unconfirmed >= confirmBytes {
		l.markDue(p)
	} else {
		l.markDueSoon(p)
	}
}

// noteFrame returns the frame's sender, whether frames were lost either way, and how
// many of this node's messages may have been with them.
func (l *link) noteFrame(frame *wirev1.Frame, envelopes int) (p *peer, interrupted bool, lost int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p = l.addPeer(frame.GetNode())
	p.wasSilent = p.silent
	p.lastHeard, p.silent = time.Now(), false
	l.stats.Received += uint64(envelopes)

	// A number that goes back means that the peer had dropped this node, and has added it again.
	sequence := frame.GetSequence()
	gap := sequence != 0 && sequence != p.received+1 && (p.received != 0 || sequence > 1)
	if gap {
		if sequence > p.received && p.received != 0 {
			l.stats.MissedFrames += sequence - p.received - 1
		}
		p.inSync, p.wantsTable, p.missed, p.sendTable = false, true, true, true
		l.markDue(p)
	}
	interrupted = gap && p.received != 0 || frame.GetMissed()
	p.received = sequence
	if interrupted {
		lost = l.writeOff(p) // before the confirmation, which covers the lost frames too
	}
	for _, credit := range frame.GetCredits() {
		p.spending.refund(credit)
	}
	if frame.GetReceived() <= p.sent { // or else the confirmation is of frames before this node last dropped the peer
		p.queue.confirm(frame.GetReceived(), p.lastHeard, len(l.peers))
		l.progress.WakeAll()
	}
	if p.queue.mayTake() {
		l.markDue(p)
	}
	for _, id := range frame.GetSuspects() {
		if suspect := l.peers[id]; suspect != nil && suspect != p {
			suspect.silent = true
		}
	}
	p.usesStore = p.usesStore || frame.GetUsesStore()
	if len(frame.GetHost()) > 0 {
		p.host = stats.HostOf(frame.GetHost())
	}
	if frame.GetWantsTable() {
		p.sendTable = true
		l.markDue(p)
	}
	if frame.GetAcknowledged() > p.acknowledged {
		p.acknowledged, p.lagging = frame.GetAcknowledged(), false
		l.releaseWaiters()
	}
	return p, interrupted, lost
}
