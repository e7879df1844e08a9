package cluster

import (
	"time"

	"github.com/vertigo/vertigo/internal/packet"
)

// soon is how long credit and confirmations wait for a frame that is going anyway.
const soon = 2 * time.Millisecond

// bouncePrefix and a peer's id are the last token of the reply subject of frames to that peer.
const bouncePrefix = "0="

// peer is another node. The link's mutex guards it, except where said.
type peer struct {
	id              string
	inbox, bounce   string // the peer's subject, and the reply subject of frames to it
	lastHeard       time.Time
	silent          bool // the peer seems to be frozen, and is passed over
	consumesNothing bool // by the peer's table; see applyTable
	lagging         bool // the peer was too slow to acknowledge a table, and is not waited for until it has caught up

	// What is to be sent.
	due, dueSoon bool
	queue        sendQueue
	spending     spending
	creditsDue   []*account
	changed      map[string]bool // this node's addresses, since the last table
	sendTable    bool            // the whole table is due
	wantsTable   bool
	missed       bool
	suspects     []string
	sent         uint64 // the last frame's number
	drainedAt    uint64 // what queue.taken is once all is sent that was queued before the peer's table reached version

	// What has been received.
	host         string
	usesStore    bool
	received     uint64                 // the last frame's number
	dealtWith    uint64                 // the number of the last frame whose envelopes have all been routed
	unconfirmed  int                    // bytes received since the peer was last told dealtWith
	inSync       bool                   // the peer's whole table has come, and no frame has been missed since
	version      uint64                 // of the peer's table
	acknowledged uint64                 // the version of our table that the peer has
	drained      uint64                 // the version of our table before which the peer has nothing left to send
	accounts     map[creditKey]*account // a cache

	// The link's events mutex guards these.
	addresses   map[string]bool
	stale       map[string]bool // while a whole table comes in: the addresses that the table has yet to name
	lastAccount *account
	wasSilent   bool // before the frame in hand
}

// The caller of each of the next five methods holds mu.

// addPeer returns a peer, and begins the exchange of tables if it is new.
func (l *link) addPeer(id string) *peer {
	p := l.peers[id]
	if p == nil {
		p = &peer{
			id: id, inbox: l.subject(id, "in"), bounce: l.subject(l.id, bouncePrefix+id),
			lastHeard: time.Now(), sendTable: true, wantsTable: true, queue: sendQueue{window: firstWindow},
			changed: map[string]bool{}, addresses: map[string]bool{}, accounts: map[creditKey]*account{},
		}
		l.writeOff(p)
		l.peers[id] = p
		l.markDue(p)
	}
	return p
}

// markDue has the writer send the peer a frame.
func (l *link) markDue(p *peer) {
	if p.due || l.peers[p.id] != p {
		return
	}
	p.due, l.due = true, append(l.due, p)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// markDueSoon is markDue, unless a frame goes soon in any case.
func (l *link) markDueSoon(p *peer) {
	p.dueSoon = true
	if !l.soonArmed {
		l.soonArmed = true
		l.soonTimer.Reset(soon)
	}
}

// writeOff gives up on what the peer has not finished with, since frames may have been lost, and returns how many
// messages it gave up. Some of them may yet be handled.
func (l *link) writeOff(p *peer) (messages int) {
	l.epochs++
	return p.spending.restart(l.epochs) + p.queue.forgetSent()
}

// writeOffAll is writeOff, and also drops what waits for the peer.
func (l *link) writeOffAll(p *peer) (messages int) {
	return p.queue.discard() + l.writeOff(p)
}

// drop forgets a peer and its consumers. The caller holds events.
func (l *link) drop(id string, cause error) {
	l.mu.Lock()
	p := l.peers[id]
	if p == nil {
		l.mu.Unlock()
		return
	}
	delete(l.peers, id)
	lost := l.writeOffAll(p)
	l.releaseWaiters()
	l.mu.Unlock()
	l.countUndelivered(id, lost, cause)
	for address := range p.addresses {
		l.bus.SetRemote(id, address, packet.Consumers{})
	}
	l.bus.Interrupt(id, cause)
}

func (l *link) Silent(node string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peers[node]
	return p != nil && p.silent
}

// Suspect has every node pass over a node that seems to be frozen, until that node is heard from again. Package ha calls Suspect.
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

func (l *link) Knows(node string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.peers[node] != nil
}

func (l *link) Probe(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.peers[node]; p != nil {
		l.markDue(p)
	}
}

func (l *link) Connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stats.Connected
}
