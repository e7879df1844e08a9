package shareddata

import (
	"bytes"
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// maxKnownLeases bounds the memory of a node that outlives many others. To forget a lease costs a read.
const maxKnownLeases = 1024

// noticePrefix begins each notice, and saves decoding the entities' packets.
var noticePrefix = records.Encode(&wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_LOCK_FREE})

// lockNotices tells the node that is next in line that a lock is free. A notice only makes that node read the store,
// so one that is lost, late or repeated does no harm. It travels as a message about no entity, which release
// 3dac072 ignores.
//
// mu guards the maps.
type lockNotices struct {
	stored    *stored
	listening sync.Once

	mu       sync.Mutex
	expected map[string]*executor.Signal // by the lock's name, for which a node has one claim at a time
	shrink   container.Shrinker[string, *executor.Signal]
	nodes    map[string]string // by lease; see nodeOf
}

// expect returns a signal that fires when the lock may have become free. It replaces the last one.
func (n *lockNotices) expect(name string) *executor.Signal {
	n.listening.Do(n.listen)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.expected == nil {
		n.expected = map[string]*executor.Signal{}
	}
	n.expected[name] = new(executor.Signal)
	return n.expected[name]
}

func (n *lockNotices) forget(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shrink.Delete(&n.expected, name)
}

func (n *lockNotices) listen() {
	if others := peers.Of(n.stored.rt); others != nil {
		others.Receivers.Add(n.receive)
		n.stored.client.LeaseChanges.Add(n.wakeAll) // a holder that has died tells nobody
	}
}

func (n *lockNotices) receive(_ string, p *packet.Packet) {
	if p.Answers != 0 || !bytes.HasPrefix(p.Body.Data, noticePrefix) {
		return
	}
	var m wirev1.EntityMessage
	if proto.Unmarshal(p.Body.Data, &m) != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if notice := n.expected[string(m.GetBody())]; notice != nil {
		notice.Fire()
	}
}

func (n *lockNotices) wakeAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, notice := range n.expected {
		notice.Fire()
	}
}

// tellNext follows the commit of a lock's record.
func (n *lockNotices) tellNext(name string, lock *storev1.Lock) {
	if lock.GetHolder() != "" || len(lock.GetWaiting()) == 0 {
		return
	}
	node := n.nodeOf(n.stored.closing, lock.GetWaiting()[0])
	if node == "" {
		return
	}
	notice := &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_LOCK_FREE, Body: []byte(name)}
	body := packet.Encoded{Encoding: "protobuf", Data: records.Encode(notice)}
	_, _ = peers.Of(n.stored.rt).Send(node, packet.Packet{Kind: packet.EntityPacket, Body: body}) // it may be lost
}

// nodeOf returns the node that has a lease, or "" unless this one can exchange notices with it.
func (n *lockNotices) nodeOf(ctx context.Context, lease string) string {
	others := peers.Of(n.stored.rt)
	if others == nil || lease == "" {
		return ""
	}
	n.mu.Lock()
	node, known := n.nodes[lease]
	n.mu.Unlock()
	if !known {
		node = n.readNodeOf(ctx, lease)
	}
	if node == "" || !others.Knows(node) {
		return ""
	}
	return node
}

func (n *lockNotices) readNodeOf(ctx context.Context, lease string) (node string) {
	record, err := n.stored.read(ctx, records.WriterKey(lease), false)
	if err != nil || !record.Found {
		return ""
	}
	writer, err := records.DecodeWriter(lease, record.Value)
	if err == nil && !isOlderRelease(lease, writer) {
		node = writer.GetNode()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.nodes == nil || len(n.nodes) == maxKnownLeases {
		n.nodes = map[string]string{}
	}
	n.nodes[lease] = node
	return node
}
