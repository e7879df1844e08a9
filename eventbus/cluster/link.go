package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/subjects"
)

const leaveTimeout = 3 * time.Second

var clusterRole = executor.NewRole("cluster")

// link is a Node as the runtime sees it.
//
// Senders append to a peer's queue and never touch the network, whose writes can block; one writer
// publishes the queues. One subscription receives. So all that one node sends another stays in order.
type link struct {
	settings
	denials
	id         string
	conn       *nats.Conn
	js         jetstream.JetStream
	membership bucket
	wake       chan struct{} // the writer has something to do
	soonTimer  *time.Timer
	alive      context.Context
	end        context.CancelFunc
	work       sync.WaitGroup
	logging    rate.Sometimes // of undelivered messages
	closer     sync.Once
	usesStore  atomic.Bool

	refusalLogging rate.Sometimes // of messages from refused nodes

	// events serialises the changes that are passed on to the bus. It is taken before mu, and guards
	// what peers have said of their consumers, and the reader.
	events sync.Mutex
	reader frameReader

	mu          sync.Mutex
	rt          *core.Runtime // set once, with bus, before anything is received
	bus         packet.LocalBus
	peers       map[string]*peer
	refused     map[string]bool // nodes without flow control; a change needs events too, so either mutex guards a read
	due         []*peer         // the peers with something to send
	refusedSend bool            // a send has been refused for want of room
	maxPayload  int
	epochs      uint64 // of credit, over all peers
	soonArmed   bool
	progress    executor.WaitList[struct{}] // woken when a peer may have become done or silent
	closing     bool                        // nothing more is queued
	leaving     bool
	directory   directory
	stats       Stats
}

func newLink(s settings) *link {
	l := &link{settings: s, id: uuid.NewString(), wake: make(chan struct{}, 1), peers: map[string]*peer{}}
	l.log = l.logger
	l.soonTimer = time.NewTimer(math.MaxInt64)
	l.refused = map[string]bool{}
	l.logging.Interval = time.Second
	l.refusalLogging.Interval = time.Second
	l.alive, l.end = context.WithCancel(context.Background())
	l.directory = directory{consumers: map[string]packet.Consumers{}, version: 1}
	return l
}

// subject is where a node's frames go if last is "in". With any other last token it is a reply subject,
// on which NATS says that a frame reached nobody.
func (l *link) subject(node, last string) string {
	return "vertigo." + l.namespace + ".v1." + node + "." + last
}

func (l *link) logger() *slog.Logger {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rt == nil {
		return slog.Default()
	}
	return l.rt.Logger
}

func (l *link) setConnected(connected bool, cause error) {
	maxPayload := 0
	if connected {
		maxPayload = int(l.conn.MaxPayload())
	}
	l.mu.Lock()
	l.stats.Connected, l.maxPayload = connected, cmp.Or(maxPayload, l.maxPayload)
	bus, leaving := l.bus, l.leaving
	lost := 0
	for _, p := range l.peers {
		if !connected && !leaving {
			lost += l.writeOffAll(p)
		}
		p.lastHeard = time.Now() // a peer's silence meanwhile was this node's fault
		l.markDue(p)             // the frame's number shows whether any was lost
	}
	l.releaseWaiters()
	l.mu.Unlock()
	switch {
	case bus == nil || leaving:
	case connected:
		l.logger().Info("the connection to NATS is back")
	default:
		l.logger().Warn("the connection to NATS is lost", "error", cause)
		l.countUndelivered("", lost, ErrDisconnected)
		bus.Interrupt("", ErrDisconnected)
		l.offerRoom()
	}
}

func (l *link) Attach(rt *core.Runtime, bus packet.LocalBus) error {
	l.mu.Lock()
	if l.bus != nil || l.closing {
		l.mu.Unlock()
		rt.Cluster = nil // the node is not this runtime's to close
		return errors.New("cluster: the node is closed, or belongs to another runtime")
	}
	l.rt, l.bus = rt, bus
	l.mu.Unlock()
	rt.Collectors.Add(l.collect)

	if err := l.subscribe(); err != nil {
		return fmt.Errorf("cluster: subscribing: %w", err)
	}
	l.spawn(l.write)
	l.spawn(l.heartbeat)
	l.spawn(l.watchMembership) // from now on, because only the membership list ends the wait for a node that has gone silent
	limit, cancel := context.WithTimeout(l.alive, l.timeout)
	defer cancel()
	if err := l.join(limit); err != nil {
		return fmt.Errorf("cluster: joining: %w", err)
	}
	return nil
}

func (l *link) spawn(fn func()) {
	l.work.Add(1)
	l.rt.Go(clusterRole, func() {
		defer l.work.Done()
		fn()
	})
}

func (l *link) Close(ctx context.Context) {
	l.closer.Do(func() {
		bus := l.leave(ctx)
		defer l.conn.Close()
		l.end()
		if bus == nil {
			return
		}

		defer context.AfterFunc(ctx, l.conn.Close)() // closing frees a writer that is stuck
		l.work.Wait()
		bus.Interrupt("", errClosed)
		if !l.conn.IsConnected() {
			return
		}
		limit, cancel := context.WithTimeout(ctx, leaveTimeout)
		defer cancel()
		if err := l.conn.FlushWithContext(limit); err != nil {
			l.logger().Warn("the node's last messages may not have reached NATS", "error", err)
			return
		}
		_ = l.membership.stream.Purge(limit, jetstream.WithPurgeSubject(subjects.OfKey(l.membership.Bucket(), l.id))) // or else the entry expires
		l.finishReceiving(limit)
	})
}

// leave sends what is queued, waits until the peers confirm it, and then has the writer say that the node leaves. It returns the bus, if there is one.
func (l *link) leave(ctx context.Context) packet.LocalBus {
	l.mu.Lock()
	l.closing = true
	l.mu.Unlock()
	l.awaitPeers(ctx, func(p *peer) bool { return p.queue.confirmedAll() })

	l.mu.Lock()
	l.leaving = true
	bus, lost := l.bus, 0
	for _, p := range l.peers {
		if !p.queue.confirmedAll() || p.silent {
			lost += l.writeOffAll(p)
		}
		l.markDue(p)
	}
	l.releaseWaiters()
	l.mu.Unlock()
	l.countUndelivered("", lost, errClosed)
	return bus
}

// finishReceiving lets the frames that have arrived become dead letters. Closing would drop them uncounted.
func (l *link) finishReceiving(ctx context.Context) {
	finished := make(chan struct{})
	if l.conn.Barrier(func() { close(finished) }) != nil {
		return
	}
	select {
	case <-finished:
	case <-ctx.Done():
		l.logger().Warn("the node closed before it had read all that was sent to it")
	}
}
