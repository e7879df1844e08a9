package ha

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/proto/wirev1"
)

// contender keeps a copy of the group's records, reading only those that change, and takes the leases that are free
// or have run out. The copy may be stale, so each step is a compare-and-set. The one goroutine of run owns the fields.
type contender struct {
	*Group
	records map[string]observation // by key
	cursor  uint64                 // the last revision read
	listed  time.Time              // when the copy was last compared with the list of keys
	absent  map[string]time.Time   // by id, since when a holder has been seen to have no member key

	// For one pass over the records, by id.
	revoked   map[string]uint64 // the revision of the delete marker, or zero after a failure to write one
	suspected map[string]bool
}

// observation is a record, and when its revision was first seen.
type observation struct {
	record
	since   time.Time
	deleted bool // and its marker is yet to be swept
}

func newContender(g *Group) *contender {
	return &contender{Group: g, records: map[string]observation{}, absent: map[string]time.Time{}, listed: time.Now()}
}

func (c *contender) run() {
	announced := make(chan *nats.Msg, 1024)
	if sub, err := c.store.conn.ChanSubscribe(c.changes, announced); err == nil { // else the connection has closed
		defer func() { _ = sub.Unsubscribe() }()
	}
	c.spawn(func() { // apart from the passes, which may be long, so that the subscription never overflows
		for {
			select {
			case <-announced:
				c.changed.raise()
			case ask := <-c.wishes.asks:
				_ = ask.Respond(nil) // if this fails, the holder asks again
			case <-c.alive.Done():
				return
			}
		}
	})
	ticks := time.NewTicker(c.interval)
	defer ticks.Stop()
	for c.alive.Err() == nil {
		if c.catchUp() {
			c.contendAll()
		}
		select {
		case <-ticks.C:
		case <-c.changed:
		case <-c.alive.Done():
		}
	}
}

// catchUp reads what has changed, and reports whether the store answers. It stops after an interval, because
// records may change faster than they can be read.
func (c *contender) catchUp() bool {
	if c.reread.Swap(false) {
		c.cursor, c.listed = 0, time.Time{}
		clear(c.records) // a new bucket may have another record at the same revision
	}
	for began := time.Now(); ; {
		limit, cancel := c.attempt(c.alive)
		e, err := c.store.next(limit, c.cursor)
		cancel()
		if err != nil {
			return false
		} else if e.revision == 0 {
			break
		}
		c.cursor = e.revision
		if strings.HasPrefix(e.key, c.store.prefix+recordKeys) {
			c.observe(e)
		}
		if time.Since(began) > c.interval {
			c.changed.raise()
			break
		}
	}
	if time.Since(c.listed) > c.leaseTime {
		c.compare()
	}
	return true
}

// compare finds the keys that were purged, which leaves no entry to read, and any that the copy lacks.
func (c *contender) compare() {
	limit, cancel := c.round()
	defer cancel()
	keys, asOf, err := c.store.keys(limit, recordKeys)
	if err != nil {
		return
	}
	c.listed, c.cursor = time.Now(), min(c.cursor, asOf)
	for key := range c.records {
		if !keys[key] {
			c.refresh(limit, key)
		}
	}
	for key := range keys {
		if _, known := c.records[key]; !known {
			c.refresh(limit, key)
		}
	}
	c.forgetEnded(keys)
}

func (c *contender) refresh(ctx context.Context, key string) {
	if e, err := c.store.get(ctx, key); err == nil {
		c.observe(e)
	}
}

func (c *contender) observe(e entry) {
	r, err := e.record()
	switch {
	case e.revision == 0 || err != nil && !errors.Is(err, ErrNotDeployed):
		delete(c.records, e.key)
	case e.revision != c.records[e.key].revision:
		c.records[e.key] = observation{r, time.Now(), e.deleted}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.deleted {
		delete(c.retries, e.key)
	}
	// Anything but a plain renewal is news for the holder, whose next write fails and finds it out.
	if l := c.held[e.key]; l != nil && (e.deleted || e.revision > l.written.Load() && (r.GetHolder() != c.node || r.GetUndeployed() || r.request() != nil)) {
		l.due.raise()
	}
}

func (c *contender) contendAll() {
	limit, cancel := c.round()
	defer cancel()
	c.revoked, c.suspected = map[string]uint64{}, map[string]bool{}
	c.noteAbsentHolders()
	for key, seen := range c.records {
		if limit.Err() != nil {
			return
		} else if !seen.deleted {
			c.contend(limit, seen)
		} else if c.store.sweep(limit, key, seen.revision) == nil {
			delete(c.records, key)
		}
	}
}

func (c *contender) noteAbsentHolders() {
	absent := map[string]time.Time{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, seen := range c.records {
		id := seen.GetHolder()
		if _, listed := c.members[id]; !listed && id != c.node {
			absent[id] = cmp.Or(c.absent[id], time.Now())
		}
	}
	c.absent = absent
}

// contend takes a lease that is free or has run out.
func (c *contender) contend(ctx context.Context, seen observation) {
	c.mu.Lock()
	held, retryAt, mayHold := c.held[seen.key] != nil, c.retries[seen.key].at, c.mayHold
	c.mu.Unlock()
	if held || c.rt.Closing() {
		return
	}
	eligible := mayHold && (time.Now().After(retryAt) || seen.request() != nil)
	mine := seen.GetHolder() == c.node // left from before a cut, and stopped since
	others := seen.GetHolder() != "" && !mine
	var l *lease
	var err error
	switch {
	case !eligible && !mine && !seen.GetUndeployed(), others && !c.expired(ctx, seen):
		return
	case seen.GetUndeployed():
		_, err = c.store.erase(ctx, seen.key, seen.revision)
	case eligible:
		l, err = c.acquire(ctx, seen.record, false)
	default: // this node's member key would keep it from the others for ever
		if _, err = c.store.write(ctx, seen.record, func(next *wirev1.FailoverRecord) { next.Holder = "" }); err == nil {
			c.announce()
		}
	}
	if err != nil { // another node was first, or the next interval tries again
		c.refresh(ctx, seen.key)
		return
	}
	if others && !c.suspected[seen.GetHolder()] { // a frozen node is still connected, and would get its share of requests
		c.suspected[seen.GetHolder()] = true
		c.cluster.Suspect(seen.GetHolder())
	}
	if l != nil {
		c.spawn(l.hold)
	}
}

// expired reports whether another node's lease has run out: its record has not changed for a lease, and the holder's
// member key was revoked after the record was written. From then on only a write to the record can renew the lease.
func (c *contender) expired(ctx context.Context, seen observation) bool {
	id, lease := seen.GetHolder(), time.Duration(seen.GetLeaseNanos())
	m, listed := c.member(id)
	if !listed {
		m.since = cmp.Or(c.absent[id], time.Now())
	}
	marker, tried := c.revoked[id]
	switch {
	case time.Since(seen.since) < lease:
		return false
	case m.revoked && m.revision > seen.revision:
		return true
	case !tried && time.Since(m.since) >= lease:
		marker = c.revoke(ctx, id, m.revision)
		c.revoked[id] = marker
	}
	return marker > seen.revision
}

// revoke deletes a member key that is still at a revision, and returns the revision of the marker, or zero.
func (c *contender) revoke(ctx context.Context, id string, revision uint64) uint64 {
	marker, err := c.store.erase(ctx, c.store.memberKey(id), revision)
	if err != nil {
		delete(c.absent, id) // it may have come back
	}
	return marker
}
