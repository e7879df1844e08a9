package entity

import (
	std "context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/quota"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/proto/storev1"
)

// What one turn may send, with the large bodies of its reminders.
const (
	maxTurnSends = 10_000
	maxTurnBytes = 32 << 20
)

func (x *effects) reserve(size int) error {
	if len(x.sends) >= maxTurnSends || x.sentBytes+size > maxTurnBytes {
		return fmt.Errorf("%w: a turn may send %d messages, of %d MiB in all", eventbus.ErrFull, maxTurnSends, maxTurnBytes>>20)
	}
	x.sentBytes += size
	return nil
}

// send is Method.Send.
func (c *call) send(ctx std.Context) (err error) {
	defer executor.ConsumeBudget()
	c.beginTrace(ctx, "send", trace.SpanKindProducer)
	if c.span != nil {
		defer func() { telemetry.End(c.span, errorType(err), err) }()
	}
	t := c.parent
	if t != nil && t.handler.view {
		return c.to.fail(false, errInView)
	}
	withTurn := t != nil && !t.host.kind.volatile
	if c.to.kind.volatile && !withTurn {
		return c.to.fail(false, c.sendVolatile())
	}
	if c.to.kind.volatile {
		return c.to.fail(false, t.addSend(c, nil))
	}

	limit, cancel := ctx, std.CancelFunc(func() {})
	if !withTurn || c.id != "" {
		limit, cancel = std.WithDeadline(ctx, c.from.Runtime().Time(c.race.Deadline))
	}
	defer cancel()
	client, err := storeclient.Of(limit, c.from.Runtime())
	if err == nil {
		c.declareSend(client)
		err = c.checkID(limit, client)
	}
	if err == nil {
		err = c.checkInbox(limit, client, withTurn && t.call.op == opDeliver)
	}
	switch {
	case err != nil:
		return c.to.fail(false, c.interruption(err))
	case withTurn:
		return c.to.fail(false, t.addSend(c, client))
	}
	return c.store(limit, client)
}

// checkInbox counts the send against the limit of its inbox. fromDelivery says that its turn is that of another send.
func (c *call) checkInbox(ctx std.Context, client *storeclient.Client, fromDelivery bool) error {
	hasRoom, err := registries.Of(c.from.Runtime()).inboxes.Take(ctx, client, c.location(), fromDelivery)
	if err == nil && !hasRoom {
		return fmt.Errorf("%w: the entity's inbox has %d sends", eventbus.ErrFull, quota.MaxInbox)
	}
	return err
}

// addSend makes c part of the turn's commit. client is nil for a send that is not stored.
func (t *turn) addSend(c *call, client *storeclient.Client) error {
	return t.ifMayChange(func() error {
		x := t.needEffects()
		if err := x.reserve(len(c.body.data)); err != nil {
			return err
		}
		x.sends = append(x.sends, c)
		if client != nil {
			x.stored.Sends = append(x.stored.Sends, c.toStore(client, t.nextSendID(c), x.nextReplyTo))
			x.linkedID, x.nextReplyTo = "", nil
		}
		return nil
	})
}

// store commits a send that belongs to no turn.
func (c *call) store(ctx std.Context, client *storeclient.Client) error {
	err := client.CommitThen(ctx, c.afterSendCommitted, c.toStore(client, "", nil).AppendWrites(nil)...)
	switch unknown := errors.Is(err, storeclient.ErrUnknown); {
	case err == nil:
		return nil
	case unknown && errors.Is(err, std.DeadlineExceeded):
		return c.to.fail(true, fmt.Errorf("%w: %w", eventbus.ErrTimeout, storeclient.ErrUnknown))
	case unknown:
		return c.to.fail(true, err)
	}
	return c.to.fail(false, fmt.Errorf("%w: %w", ErrNotCommitted, c.interruption(err)))
}

// toStore stamps the send, and returns it as it goes in its inbox. derivedID is from its turn's nextSendID.
func (c *call) toStore(client *storeclient.Client, derivedID string, replyTo *storev1.ReplyTo) change.Send {
	c.stored = &storedCall{id: c.sender(client) + client.Stamp(), message: c.message(derivedID, replyTo)}
	send := change.Send{To: c.location(), Item: c.stored.id, Message: c.stored.message}
	if c.id != "" {
		send.Sent = &change.Receipt{Key: send.To.Sent(c.to.method, c.id), Record: newReceipt(c.to.body, c.body.data)}
	}
	return send
}

type senderKey struct{}

// sender names whose sends keep their order: an entity, a verticle's instance, or another context.
func (c *call) sender(client *storeclient.Client) string {
	switch {
	case c.relayed:
		return c.remote.sender
	case c.parent != nil:
		return c.parent.call.location().Sender()
	}
	name, known := c.from.Values().Load(senderKey{})
	if !known {
		name, _ = c.from.Values().LoadOrStore(senderKey{}, senderOf(c.from, client.Place())[:records.SenderSize])
	}
	return name.(string)
}

// senderOf returns a name that is the same after a restart, where there is one. place is the node's.
func senderOf(from *core.Context, place uint32) string {
	var name []string
	switch {
	case from.Supervisor() != nil:
		name = []string{"instance", from.Group().Lasting, strconv.Itoa(from.Index())}
	case from == from.Runtime().Root():
		name = []string{"runtime"}
	default:
		name = []string{rand.Text()}
	}
	if place > 0 {
		name = append(name, strconv.Itoa(int(place)))
	}
	return records.Digest(name...)
}

// sendVolatile queues a send to a volatile kind.
func (c *call) sendVolatile() error {
	k, err := kindFor(c)
	if err != nil {
		return err
	}
	c.shard, c.parent = k.shardOf(c.key), nil // or a relay of sends would keep all its turns alive
	return c.shard.submit(c)
}

// afterSendCommitted hands a send to its receiver, or queues one that is not stored.
func (c *call) afterSendCommitted() {
	rt := c.from.Runtime()
	if c.to.kind.volatile {
		c.passed = true
		if err := c.sendVolatile(); err != nil {
			c.deadLetter(rt, err)
		}
	} else if k, err := kindFor(c); err == nil { // else its first host looks in the store
		s := k.shardOf(c.key)
		s.mu.Lock()
		defer s.unlockAndAnswer()
		s.handOver(c)
	}
}
