package entity

import (
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// A send that has committed is handed to its key's owner, which need not read it. That is safe on two conditions.
//
// No earlier owner may have delivered it. So it is handed over only if it was stamped after this node learned of the
// shard's epoch, and only within that epoch. Otherwise the owner is just told to read.
//
// The owner must know of its sender's earlier sends. So a node numbers the mail that it posts to each other node, and
// its calls carry the last number. An owner that finds a gap doubts what it knows, and looks in the store. A node leaves
// a gap on purpose when earlier sends may have gone another way: when it gets a shard, whose entities have sent from
// their last node, and when a shard that it has posted to moves.

// maxPosted is the largest body that goes to another node, so that sends cannot fill the link that requests need.
const maxPosted = 64 << 10

// post numbers the mail between this node and others. Its mutex is taken after a shard's.
type post struct {
	mu             sync.Mutex
	series         uint64            // the first number of the last that was begun
	sent, received map[string]uint64 // the last number, by node
}

// lastSent begins a series, far from all earlier ones, if there is none for the node. The caller holds mu.
func (p *post) lastSent(node string) uint64 {
	if p.sent[node] == 0 {
		if p.sent == nil {
			p.sent = map[string]uint64{}
		}
		p.series = max(p.series+1<<40, uint64(time.Now().UnixNano()))
		p.sent[node] = p.series
	}
	return p.sent[node]
}

// send numbers and queues mail. If that is lost, the next shows a gap, or else the owner's own search finds the send.
func (p *post) send(to *peers.Peers, node string, m *wirev1.EntityMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.Mail = p.lastSent(node) + 1
	p.sent[node] = m.GetMail()
	_ = sendToNode(to, node, m, nil)
}

func (p *post) lastNumber(node string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastSent(node)
}

// leaveGap has each node find one in what it next gets from this one.
func (p *post) leaveGap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.sent)
}

// receive reports whether mail is missing before a message. One of 3dac072's has no number, and hands nothing over.
func (p *post) receive(node string, m *wirev1.EntityMessage) (isGap bool) {
	number := m.GetMail()
	if number == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.received[node]
	isMail := m.GetType() == wirev1.EntityMessage_TYPE_MAIL
	if !isMail && number <= last { // later mail may pass a call on its way out
		return false
	}
	if p.received == nil {
		p.received = map[string]uint64{}
	}
	p.received[node] = number
	return !isMail || number != last+1
}

// forget follows a break in the link to a node, or with no node to all.
func (p *post) forget(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sent, node)
	delete(p.received, node)
	if node == "" {
		clear(p.sent)
		clear(p.received)
	}
}

// The caller of each of the shard's methods below holds its mutex.

// handOver gives a send that has committed to the owner of its key.
func (s *shard) handOver(c *call) {
	r, id := s.route, c.stored.id
	isOfEpoch := r == nil || records.TimeOf(id) > r.learned
	state := s.state()
	switch {
	case state == elsewhere:
		s.postSend(c, isOfEpoch)
		return
	case isOfEpoch && (state == owned || state == draining):
		s.deliveries.Hand(c.key, id, c.stored.message)
	default:
		s.deliveries.Note(c.key, records.SenderOf(id))
	}
	if state != owned { // its next owner may have looked already
		r.posted = true
	}
	s.pump = true
}

func (s *shard) postSend(c *call, isOfEpoch bool) {
	m := &wirev1.EntityMessage{Entity: s.kind.wireKey(c.key), Sender: []byte(records.SenderOf(c.stored.id))}
	m.Clock = records.TimeOf(c.stored.id)
	if isOfEpoch && len(c.body.data) <= maxPosted {
		m.Epoch = s.route.epoch
		m.Once = []byte(c.stored.id)
		m.Body = records.Encode(c.stored.message)
	}
	s.postMail(m)
}

// postAgain has the shard's new owner look for the sends that were posted to the last.
func (s *shard) postAgain() {
	s.kind.registry.post.leaveGap()
	s.postMail(&wirev1.EntityMessage{Entity: s.kind.wireKey("")})
}

func (s *shard) postMail(m *wirev1.EntityMessage) {
	r, k := s.route, s.kind
	r.posted = true
	m.Type = wirev1.EntityMessage_TYPE_MAIL
	m.Shard = uint32(s.id.Index)
	if r.owner.Node == "" {
		k.placement.WakeSoon()
	} else if k.peers != nil {
		k.registry.post.send(k.peers, r.owner.Node, m)
	}
}

// receiveMail takes the mutex.
func (s *shard) receiveMail(m *wirev1.EntityMessage) {
	key, id := string(m.GetEntity().GetKey()), string(m.GetOnce())
	message, err := records.DecodeMessage(m.GetBody())
	s.mu.Lock()
	defer s.unlockAndAnswer()
	switch state := s.state(); {
	case state == elsewhere || state == drained: // its next owner looks as it begins, and is told again
		return
	case key == "":
		s.deliveries.Overflow()
	case err == nil && m.GetEpoch() == s.route.epoch && state != arriving:
		s.deliveries.HandLate(key, id, message)
	default:
		s.deliveries.Note(key, string(m.GetSender()))
	}
	s.pump = true
}
