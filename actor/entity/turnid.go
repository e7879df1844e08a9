package entity

import (
	"crypto/rand"
	"encoding/hex"
	"strconv"

	"github.com/vertigo/vertigo/internal/store/records"
)

// ID returns 32 hexadecimal digits that are the same on every try of a send, a reminder or a request with an [ID],
// and differ between any two. So it suits an outside service's idempotency key. A request with no ID gets a new one.
//
// The ID of a send or a reminder follows from that of the turn which made it. So it is also the same if that turn is
// taken again, as after a backup has been restored. Each occurrence of a schedule has its own.
func (t *Turn[S]) ID() string {
	inner := t.inner()
	if inner == nil {
		return ""
	}
	inner.mu.Lock()
	defer inner.mu.Unlock()
	id := inner.lastingID()
	if id == "" {
		x := inner.needEffects()
		if x.randomID == "" {
			x.randomID = shortDigest(rand.Text())
		}
		id = x.randomID
	}
	return hex.EncodeToString([]byte(id))
}

func shortDigest(parts ...string) string { return records.Digest(parts...)[:records.StampSize] }

// turnID returns that of a call whose message has that ID.
func (c *call) turnID(id string) string { return shortDigest(c.to.kind.name, c.key, c.to.method, id) }

// The caller of each of the turn's methods below holds its mutex.

// lastingID returns the turn's ID if another try of it would have the same, and else "".
func (t *turn) lastingID() string {
	c, x := t.call, t.needEffects()
	switch {
	case x.lastingID != "":
	case c.id != "":
		x.lastingID = c.turnID(c.id)
	case c.stored != nil:
		x.lastingID = c.stored.turnID
	}
	return x.lastingID
}

// receiver is where a send goes.
type receiver struct{ kind, key, method string }

// nextSendID returns an ID for the message of a send, or "" if its stamp will do. Each receiver's sends are counted
// apart, so that the IDs do not depend on the order in which a turn goes through a map.
func (t *turn) nextSendID(c *call) string {
	x := t.needEffects()
	if x.linkedID != "" {
		return x.linkedID
	}
	parent := t.lastingID()
	if parent == "" || c.id != "" {
		return ""
	}
	to := receiver{c.to.kind.name, c.key, c.to.method}
	if x.sentTo == nil {
		x.sentTo = map[receiver]int{}
	}
	x.sentTo[to]++
	return parent + strconv.Itoa(x.sentTo[to]) // and turnID adds the receiver
}

func (t *turn) reminderID(name string) string {
	if parent := t.lastingID(); parent != "" {
		return shortDigest("reminder", parent, name)
	}
	return t.host.kind.client.Stamp()
}
