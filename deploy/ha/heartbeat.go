package ha

import (
	"context"
	"errors"
	"strings"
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

// heartbeat writes the node's member key on every interval, which renews all its leases at once if two things hold.
//
// The key has not been revoked since the record was written. Each write is a compare-and-set on the last, and
// whoever takes a lease first deletes the holder's key with another, so only one of the two succeeds.
//
// No member goes by records alone. Such a member writes its own key before it first looks at a record, and then
// waits out a lease. So if it is not listed after our write, it takes nothing within a lease of that write.
//
// Otherwise each lease is renewed by a write to its record. The one goroutine of run owns the fields.
type heartbeat struct {
	*Group
	revision uint64    // of the last write that succeeded
	sent     time.Time // when that was sent
	floor    time.Time // the key renews only records whose write was sent after this; revisions begin again in a new bucket
}

func (h *heartbeat) run() {
	failing := false
	for ok := true; ok; ok = core.Sleep(h.alive, h.interval) == nil {
		err := h.beat()
		if err != nil && !failing && !h.rt.Closing() {
			h.rt.Logger.Warn("the failover group cannot reach its store", "group", h.name, "error", err)
		}
		failing = err != nil
	}
	limit, cancel := h.attempt(context.Background())
	defer cancel()
	_ = h.store.stream.Purge(limit, jetstream.WithPurgeSubject(h.store.subject(h.store.memberKey(h.node)))) // another node will, if not
}

func (h *heartbeat) beat() error {
	if err := h.write(); err != nil {
		return err
	}
	limit, cancel := h.attempt(h.alive)
	defer cancel()
	byRecord, err := h.readMembers(limit)
	if err != nil || byRecord {
		h.floor = time.Now()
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

// readMembers counts the live members, and reports whether any member goes by records alone.
func (h *heartbeat) readMembers(ctx context.Context) (byRecord bool, _ error) {
	keys, asOf, err := h.store.keys(ctx, memberKeys)
	if err != nil {
		return false, err
	} else if asOf < h.revision {
		return false, errors.New("the list of members is out of date")
	}
	delete(keys, h.store.memberKey(h.node))
	entries, err := h.getAll(ctx, keys)
	if err != nil {
		return false, err
	}
	live, members := 1, map[string]member{}
	for _, e := range entries {
		var value wirev1.FailoverMember
		if !e.deleted && (proto.Unmarshal(e.value, &value) != nil || !value.GetHonoursMemberRenewal()) {
			byRecord = true
		}
		id := strings.TrimPrefix(e.key, h.store.memberKey(""))
		m, known := h.member(id)
		if e.revision != m.revision {
			m = member{e.revision, time.Now(), known, e.deleted}
		}
		members[id] = m
		if m.changed && !m.revoked && time.Since(m.since) < stopAfter*h.interval {
			live++
		} else if time.Since(m.since) > 4*h.leaseTime {
			_ = h.store.sweep(ctx, e.key, e.revision) // or the next interval does
		}
	}
	h.setMembers(members, live >= h.quorum)
	return byRecord, nil
}

// getAll reads keys side by side, so that a renewal takes no longer in a large group. It leaves out those that are gone.
func (h *heartbeat) getAll(ctx context.Context, keys map[string]bool) (entries []entry, err error) {
	type result struct {
		entry
		err error
	}
	results := make(chan result, len(keys))
	for key := range keys {
		h.spawn(func() {
			e, err := h.store.get(ctx, key)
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

func (g *Group) setMembers(members map[string]member, quorate bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members, g.quorate = members, quorate
	if !quorate {
		for _, l := range g.held {
			l.lose(errNoQuorum)
		}
	}
}
