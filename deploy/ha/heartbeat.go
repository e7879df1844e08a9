package ha

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// member is what this node has seen of another's member key.
type member struct {
	revision uint64    // zero if there is no key
	since    time.Time // when that revision was first seen
	changed  bool      // it has been seen to change; a dead node's never does
	revoked  bool      // it is a delete marker: the key has renewed nothing for a whole lease
}

// heartbeat writes the node's member key on every interval. That renews all the node's leases at once, provided that
// the key has not been revoked since their records were written. Each write is a compare-and-set on the last, and
// whoever takes a lease first deletes the holder's key with another, so only one of the two succeeds.
//
// After a break in those writes, or in the look for old members that follows each, the records are written again.
// The one goroutine of run owns the fields.
type heartbeat struct {
	*Group
	revision uint64    // of the last write that succeeded
	sent     time.Time // when that was sent
	floor    time.Time // the key renews only records whose write was sent after this; revisions begin again in a new bucket
}

func (h *heartbeat) run() {
	var last error
	for ok := true; ok; ok = core.Sleep(h.alive, h.interval) == nil {
		err := h.beat()
		h.logChange(last, err)
		last = err
	}
	limit, cancel := h.attempt(context.Background())
	defer cancel()
	_ = h.store.stream.Purge(limit, jetstream.WithPurgeSubject(h.store.subject(h.store.memberKey(h.node)))) // if this fails, another node purges the key
}

// logChange logs the failure of a beat, unless the last one failed in the same way.
func (h *heartbeat) logChange(last, err error) {
	old := errors.Is(err, errOldMember)
	repeated := last != nil && old == errors.Is(last, errOldMember)
	switch {
	case err == nil || repeated || h.rt.Closing():
	case old:
		h.rt.Logger.Error("this node runs no failover deployment until an old member has been silent for a lease", "group", h.name, "error", err)
	default:
		h.rt.Logger.Warn("the failover group cannot reach its store", "group", h.name, "error", err)
	}
}

func (h *heartbeat) beat() error {
	if err := h.write(); err != nil {
		return err
	}
	limit, cancel := h.attempt(h.alive)
	defer cancel()
	err := h.readMembers(limit)
	if err != nil {
		h.floor = time.Now()
	}
	if errors.Is(err, errOldMember) {
		return err // with nothing renewed, a slow stop is cut short before that member can take the lease
	}
	for _, l := range h.leases() {
		if sent := l.writeSent.Load(); sent != nil && sent.After(h.floor) {
			l.extend(h.sent)
		} else {
			l.due.raise()
		}
	}
	return err
}

func (h *heartbeat) write() error {
	limit, cancel := h.attempt(h.alive)
	defer cancel()
	value, err := proto.Marshal(&wirev1.FailoverMember{HonoursMemberRenewal: true})
	if err != nil {
		return err
	}
	key, sent := h.store.memberKey(h.node), time.Now()
	revision, err := h.store.kv.Update(limit, key, value, h.revision)
	unbroken := err == nil && (h.revision == 0 || time.Since(h.sent) < stopAfter*h.interval)
	if refusal := new(jetstream.APIError); errors.As(err, &refusal) { // revoked, purged, or a write that timed out was applied
		var found entry
		if found, err = h.store.get(limit, key); err == nil {
			revision, err = h.store.kv.Update(limit, key, value, found.revision)
		}
		if err == nil && found.revision == 0 {
			h.reread.Store(true)
		}
	}
	if err != nil {
		return err
	}
	if !unbroken || h.revision == 0 {
		h.floor = time.Now()
	}
	h.revision, h.sent = revision, sent
	return nil
}

// readMembers counts the live members, and fails with errOldMember if an old one may be live.
func (h *heartbeat) readMembers(ctx context.Context) error {
	keys, asOf, err := h.store.keys(ctx, memberKeys)
	if err != nil {
		return err
	} else if asOf < h.revision {
		return errors.New("the list of members is out of date")
	}
	delete(keys, h.store.memberKey(h.node))
	entries, err := h.getAll(ctx, keys)
	if err != nil {
		return err
	}
	live, members := 1, map[string]member{}
	var old error
	for _, e := range entries {
		id := h.memberID(e)
		m, known := h.member(id)
		if e.revision != m.revision {
			m = member{e.revision, time.Now(), known, e.deleted}
		}
		members[id] = m
		if e.isOldMember() && time.Since(m.since) < h.oldMemberSilence() {
			old = oldMemberError(id)
		}
		if m.changed && !m.revoked && time.Since(m.since) < stopAfter*h.interval {
			live++
		} else if time.Since(m.since) > 4*h.leaseTime {
			_ = h.store.sweep(ctx, e.key, e.revision) // if this fails, the next interval sweeps the key
		}
	}
	if old == nil && live < h.quorum {
		h.setMembers(members, errNoQuorum)
		return nil
	}
	h.setMembers(members, old)
	return old
}

// getAll reads keys side by side, so that a renewal takes no longer in a large group. It leaves out those that are gone.
func (g *Group) getAll(ctx context.Context, keys map[string]bool) (entries []entry, err error) {
	type result struct {
		entry
		err error
	}
	results := make(chan result, len(keys))
	for key := range keys {
		g.spawn(func() {
			e, err := g.store.get(ctx, key)
			results <- result{e, err}
		})
	}
	for range keys {
		if r := <-results; r.err != nil {
			err = r.err
		} else if r.revision != 0 {
			entries = append(entries, r.entry)
		}
	}
	return entries, err
}

func (g *Group) member(id string) (m member, known bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m, known = g.members[id]
	return m, known
}

// setMembers notes the other members. Given a reason why this node may hold no lease, it gives up those that it has.
func (g *Group) setMembers(members map[string]member, barred error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members, g.mayHold = members, barred == nil
	if barred != nil {
		for _, l := range g.held {
			l.lose(barred)
		}
	}
}
