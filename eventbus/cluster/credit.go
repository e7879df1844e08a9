package cluster

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// A sender spends credit on each message and gets it back when the receiver has finished with that. It has credit
// on each peer for an address's sends, its publishes, and those of each group: the window of messages that the peer announced, and creditBytes.
//
// Credit is spent under an epoch. If frames may have been lost, the sender counts all that is outstanding as
// undelivered and begins a new epoch with full credit, so neither a lost message nor lost credit is missed for good.
// Credit that comes back for an earlier epoch is ignored.
const creditBytes = 32 << 20

type creditKey struct {
	address, group string
	published      bool
}

func creditKeyOf(p *packet.Packet) creditKey {
	return creditKey{p.Address, p.Group, p.Kind == packet.PublishPacket}
}

type creditAmount struct{ messages, bytes, window int }

// spending is the credit that this node has spent on one peer. The link's mutex guards it.
type spending struct {
	epoch       uint64
	outstanding map[creditKey]creditAmount
	shrinker    container.Shrinker[creditKey, creditAmount]
}

// spend reports false if there is too little credit left. With none outstanding there is always enough.
func (s *spending) spend(key creditKey, window, size int) bool {
	spent := s.outstanding[key]
	if spent.messages > 0 && (window > 0 && spent.messages >= window || spent.bytes+size > creditBytes) {
		return false
	}
	s.outstanding[key] = creditAmount{spent.messages + 1, spent.bytes + size, window}
	return true
}

func (s *spending) refund(credit *wirev1.Credit) {
	key := creditKey{string(credit.GetAddress()), string(credit.GetGroup()), credit.GetPublished()}
	switch spent := s.outstanding[key]; {
	case credit.GetEpoch() != s.epoch:
	case credit.GetMessages() >= uint64(spent.messages):
		s.shrinker.Delete(&s.outstanding, key)
	default:
		bytes := int(min(credit.GetBytes(), uint64(spent.bytes)))
		s.outstanding[key] = creditAmount{spent.messages - int(credit.GetMessages()), spent.bytes - bytes, spent.window}
	}
}

// restart begins an epoch, and returns how many messages were outstanding.
func (s *spending) restart(epoch uint64) (messages int) {
	for _, spent := range s.outstanding {
		messages += spent.messages
	}
	*s = spending{epoch: epoch, outstanding: map[creditKey]creditAmount{}}
	return messages
}

// account collects the credit that is due to a peer for one address or group. Whoever raises messages from zero
// lists it with the peer, and the writer takes it off that list before it swaps messages to zero, so none is left behind.
type account struct {
	link   *link
	peer   *peer
	key    creditKey
	epoch  uint64
	urgent int64 // this many messages are a quarter of the window, and go back at once

	messages, bytes atomic.Int64
}

// accountFor runs on the subscription's goroutine.
func (l *link) accountFor(p *peer, key creditKey, epoch uint64) *account {
	if a := p.lastAccount; a != nil && a.key == key && a.epoch == epoch {
		return a
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := p.accounts[key]
	if a == nil || a.epoch != epoch {
		consumers := l.directory.consumers[key.address]
		if key.published {
			consumers = consumers.Of(key.group)
		}
		a = &account{link: l, peer: p, key: key, epoch: epoch, urgent: int64(max(1, consumers.Window/4))}
		p.accounts[key] = a
	}
	p.lastAccount = a
	return a
}

func (a *account) Finished(size int) {
	bytes := a.bytes.Add(int64(size)) // first, so that the writer never takes a message without its bytes
	messages := a.messages.Add(1)
	urgent := messages == a.urgent || bytes >= creditBytes/4 && bytes-int64(size) < creditBytes/4
	if messages > 1 && !urgent {
		return
	}
	l := a.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if messages == 1 {
		a.peer.creditsDue = append(a.peer.creditsDue, a)
	}
	if urgent {
		l.markDue(a.peer)
	} else {
		l.markDueSoon(a.peer)
	}
}

// takeCredits empties the accounts that are due to the peer. The caller holds the link's mutex.
func (p *peer) takeCredits() (credits []*wirev1.Credit) {
	if p.queue.bytes > creditBytes { // its requests would only add to the replies that it has yet to take
		return nil
	}
	for _, a := range p.creditsDue {
		credits = append(credits, &wirev1.Credit{
			Address: []byte(a.key.address), Group: []byte(a.key.group), Published: a.key.published, Epoch: a.epoch,
			Messages: uint64(a.messages.Swap(0)), Bytes: uint64(a.bytes.Swap(0)),
		})
	}
	p.creditsDue = nil
	return credits
}
