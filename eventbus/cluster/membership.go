package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/subjects"
)

// Who is in the cluster is for NATS to say. A node keeps an entry in a bucket whose entries expire, and
// is gone once its entry has expired, or as soon as a frame to it comes back for want of a subscriber.
const (
	membershipTTL    = 9 * time.Second
	membershipPeriod = 2 * time.Second
	heartbeatPeriod  = time.Second
	silenceLimit     = 3 * time.Second // a node that is heard from is not gone, whatever the membership list says
)

func (l *link) join(ctx context.Context) error {
	// A node that has only just subscribed on another server may seem absent, so absent nodes get a second try.
	for try := range 2 {
		var listed []string
		if err := retry(ctx, func(ctx context.Context) (err error) {
			listed, err = l.refreshMembership(ctx)
			return err
		}); err != nil {
			return err
		}
		if err := l.awaitKnown(ctx); err != nil {
			return fmt.Errorf("not every node has answered: %w", err)
		}
		if err := l.checkNoneRefused(); err != nil {
			return err
		}
		l.mu.Lock()
		complete := len(l.peers) >= len(listed)-1
		l.mu.Unlock()
		if complete || try == 1 {
			break
		}
		if err := core.Sleep(ctx, attemptPauses.Pause(1)); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) watchMembership() {
	for core.Sleep(l.alive, membershipPeriod) == nil {
		limit, cancel := context.WithTimeout(l.alive, attemptTimeout)
		if _, err := l.refreshMembership(limit); errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, jetstream.ErrStreamNotFound) {
			_, _, _ = l.Bucket(limit, "nodes", membershipTTL) // in case the server lost its store; the next round tells
		}
		cancel()
	}
}

// refreshMembership renews this node's entry, greets the nodes that are new and drops those that are gone.
func (l *link) refreshMembership(ctx context.Context) ([]string, error) {
	if _, err := l.membership.Put(ctx, l.id, nil); err != nil {
		return nil, err
	}
	listed, _, err := subjects.Keys(ctx, l.conn, l.membership.Bucket(), "")
	if err != nil {
		return nil, err
	}
	var gone []string
	l.mu.Lock()
	for _, id := range listed {
		if l.isOtherNode(id) && !l.refused[id] {
			l.addPeer(id)
		}
	}
	for id, p := range l.peers {
		if !slices.Contains(listed, id) && time.Since(p.lastHeard) > silenceLimit {
			gone = append(gone, id)
		}
	}
	l.mu.Unlock()
	l.events.Lock()
	defer l.events.Unlock()
	for _, id := range gone {
		l.drop(id, ErrUnreachable)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.refused, func(id string, _ bool) bool { return !slices.Contains(listed, id) })
	return listed, nil
}

// heartbeat sends each peer a frame now and then, so that a lost frame or a lost node shows without other traffic.
func (l *link) heartbeat() {
	for core.Sleep(l.alive, heartbeatPeriod) == nil {
		l.mu.Lock()
		for _, p := range l.peers {
			p.silent = p.silent || time.Since(p.lastHeard) > silenceLimit
			clear(p.accounts)
			l.markDue(p)
		}
		l.mu.Unlock()
		l.turnAwayRefused()
	}
}

func (l *link) isOtherNode(id string) bool { return id != l.id && namePattern.MatchString(id) }
