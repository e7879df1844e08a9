package cluster

import (
	"time"
)

// peer is another node. The link's mutex guards it, except where said.
type peer struct {
	id        string
	lastHeard time.Time

	// What is to be sent.
	due        bool
	batches    []batch
	changed    map[string]bool // this node's addresses, since the last table
	sendTable  bool            // the whole of it
	wantsTable bool
	suspects   []string
	silent     bool
	missed     bool
	sent       uint64 // the last frame's number; the writer owns it

	// What has been received.
	received     uint64 // the last frame's number
	inSync       bool   // its whole table has come, and no frame has been missed since
	version      uint64 // of its table
	acknowledged uint64 // the version of ours that it has

	// The link's events mutex guards these.
	addresses map[string]bool
	stale     map[string]bool // while a whole table comes in: those that it has yet to name
}

// batch is encoded envelopes that fit in one frame.
type batch struct {
	data  []byte
	count int
}

// addPeer returns a peer, and begins the exchange of tables if it is new. The caller holds mu.
func (l *link) addPeer(id string) *peer {
	p := l.peers[id]
	if p == nil {
		p = &peer{id: id, lastHeard: time.Now(), changed: map[string]bool{}, addresses: map[string]bool{}, sendTable: true, wantsTable: true}
		l.peers[id] = p
		l.markDue(p)
	}
	return p
}

// markDue has the writer send the peer a frame. The caller holds mu.
func (l *link) markDue(p *peer) {
	if p.due {
		return
	}
	p.due, l.due = true, append(l.due, p)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// drop forgets a peer and its consumers. The caller holds events.
func (l *link) drop(id string, cause error) {
	l.mu.Lock()
	p := l.peers[id]
	delete(l.peers, id)
	l.releaseWaiters()
	l.mu.Unlock()
	if p == nil {
		return
	}
	for address := range p.addresses {
		l.bus.SetRemote(id, address, 0)
	}
	l.bus.Interrupt(id, cause)
}

// Suspect has every node pass over one that seems to be frozen, until that is heard from again. Package ha calls it.
func (l *link) Suspect(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.peers {
		if p.id == node {
			p.silent = true
		} else {
			p.suspects = append(p.suspects, node)
			l.markDue(p)
		}
	}
}
