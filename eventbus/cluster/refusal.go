package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/wirev1"
)

// A node without flow control is never a peer. Its table is never acknowledged, so its own join fails.
var errNoFlowControl = errors.New("it has no flow control, so it runs Vertigo 65973bf or is a client that does not set flow_control: " +
	"upgrade every node of 65973bf to 3dac072 first, and only then to this version")

// refuseFrame reports whether a frame's sender is refused, and then drops the frame. The caller holds events.
func (l *link) refuseFrame(frame *wirev1.Frame, envelopes int) bool {
	node := frame.GetNode()
	known := l.refused[node]
	if frame.GetFlowControl() && !known {
		return false
	}
	l.mu.Lock()
	l.refused[node] = true // before the drop, which wakes a join
	l.stats.Malformed += uint64(envelopes)
	l.mu.Unlock()
	l.drop(node, ErrUnreachable)

	due := !known
	if envelopes > 0 {
		l.refusalLogging.Do(func() { due = true })
	}
	if due {
		l.logger().Error("a node is refused, and its messages are dropped", "node", node, "error", errNoFlowControl, "messages", envelopes)
	}
	return true
}

func (l *link) refusedNodes() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.refused))
}

// checkNoneRefused keeps this node out of a cluster of which it could reach only a part.
func (l *link) checkNoneRefused() error {
	if nodes := l.refusedNodes(); len(nodes) > 0 {
		return fmt.Errorf("node %s is too old: %w", nodes[0], errNoFlowControl)
	}
	return nil
}

// turnAwayRefused takes back this node's table, which a refused node may have been sent before its first frame came,
// and fails that node's requests. Its senders then get errors, and do not send into the void.
func (l *link) turnAwayRefused() {
	for _, node := range l.refusedNodes() {
		frame, _ := proto.Marshal(&wirev1.Frame{Missed: true, Table: &wirev1.Table{First: true, Last: true}}) // the frame has no strings
		_ = l.conn.Publish(l.subject(node, "in"), appendOrigin(frame, l.id, 0, 0))                            // the next heartbeat tries again
	}
}
