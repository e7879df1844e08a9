package cluster

import (
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/core"
)

func (l *link) subscribe() error {
	_, err := l.conn.Subscribe(l.subject(l.id, "*"), func(msg *nats.Msg) {
		core.Guard(func() { l.receive(msg) }, func(panicked error) {
			if panicked != nil {
				l.resubscribe(msg.Sub, panicked)
			}
		})
	})
	return err
}

// resubscribe replaces a subscription whose goroutine is ending, as it does when a body's own decoder calls
// runtime.Goexit. The node would otherwise look alive and hear nothing.
//
// That goroutine still finishes the frame in hand, and holds events so that the new one waits for it. The client gives
// no way to take over the frames that it had queued behind. The next frame's number shows that they are lost, so their
// sender counts them, and fails its requests.
func (l *link) resubscribe(dead *nats.Subscription, cause error) {
	l.events.Lock()
	defer l.events.Unlock()
	l.logger().Error("receiving from other nodes was broken off", "error", errors.Join(cause, l.subscribe(), dead.Unsubscribe()))
	if !l.reader.decoding {
		l.giveUpFrame()
		return
	}
	// The bus has done nothing with the envelope that it cannot do again. This time the decoder fails only its message.
	l.reader.decoding, l.reader.isolates = false, true
	core.Guard(l.finishFrame, func(panicked error) {
		if panicked != nil {
			l.logger().Error("a frame from another node could not be finished", "error", panicked)
			l.giveUpFrame()
		}
	})
}

// giveUpFrame tells the other nodes that a frame is lost, which its number cannot show, since that has been noted.
func (l *link) giveUpFrame() {
	l.mu.Lock()
	l.stats.MissedFrames++
	for _, p := range l.peers {
		p.missed, p.wantsTable = true, true
		l.markDue(p)
	}
	l.mu.Unlock()
	l.bus.Interrupt("", ErrUnreachable)
}
