package jetstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"
)

// A batch waits for the server after so much, since that drops what it has no room to queue.
const (
	windowWrites = 5000
	windowBytes  = 4 << 20
)

const (
	// windowSilence is how long a batch waits for that before it begins again. The server drops it after 10 s.
	windowSilence = 8 * time.Second
	// A batch waits so long for its answer before it asks, and then asks again, whether one is coming. The first
	// wait is most of what a leader's clean stop costs.
	firstSilence, commitSilence = 100 * time.Millisecond, 250 * time.Millisecond
)

var errUnanswered = errors.New("the stream's leader or the connection has changed, and the answer to a commit is lost")

// The labels of a batch's replies.
const (
	labelStaged  = "staged"
	labelCommit  = "commit"
	labelBarrier = "barrier"
)

type ack struct {
	Sequence uint64              `json:"seq"`
	Error    *jetstream.APIError `json:"error"`
}

func sequenceOf(msg *nats.Msg) (uint64, error) {
	var a ack
	err := decode(msg, &a, &a.Error)
	if err == nil && a.Sequence == 0 {
		err = errors.New("JetStream's acknowledgement has no sequence")
	}
	return a.Sequence, err
}

// send applies the messages all or none, and returns the sequence of the last. It waits for a leader, and for room
// among the batches that a server has open.
func (b *backend) send(ctx context.Context, messages []*nats.Msg) (uint64, error) {
	// Before any is sent: a batch that is left open takes up one of the server's few places.
	maxPayload := int(b.conn.MaxPayload())
	for _, msg := range messages {
		if size := len(msg.Data) + headerRoom; size > maxPayload && maxPayload > 0 {
			return 0, fmt.Errorf("%w: a record needs %d bytes, and the server takes %d: raise its max_payload to 1MB",
				storage.ErrRefused, size, maxPayload)
		}
	}
	for wait := b.newWait(); ; {
		last, err := b.sendOnce(ctx, messages)
		if errors.Is(err, errUnanswered) || errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, errNotTaken) {
			return 0, errors.Join(err, b.faults.explain(ctx, wait.began))
		}
		if !errors.Is(err, errNotTaken) {
			return last, err
		}
		if err := wait.after(ctx, err); err != nil {
			return 0, refuseIfFinal(err)
		}
	}
}

func (b *backend) sendOnce(ctx context.Context, messages []*nats.Msg) (uint64, error) {
	staged, final := messages[:len(messages)-1], messages[len(messages)-1]
	id := []string{rand.Text()[:16]}
	for i, msg := range messages {
		msg.Reply, msg.Header[headerBatchID], msg.Header[headerBatchSequence] = "", id, []string{strconv.Itoa(i + 1)}
		delete(msg.Header, headerBatchCommit)
	}
	if len(staged) > 0 {
		final.Header.Set(headerBatchCommit, "1")
	} else { // a lone server makes, syncs and removes a directory for each batch
		delete(final.Header, headerBatchID)
		delete(final.Header, headerBatchSequence)
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	x, connection := b.begin(), b.conn.Stats().Reconnects
	defer x.end()
	if err := b.stage(ctx, x, staged); err != nil {
		return 0, cmp.Or(classify(err), fmt.Errorf("%w: %w", errNotTaken, err))
	}
	final.Reply = x.reply(labelCommit)
	if err := b.conn.PublishMsg(final); errors.Is(err, nats.ErrReconnectBufExceeded) { // it was not even queued
		return 0, fmt.Errorf("%w: the connection is down", errNotTaken)
	} else if err != nil {
		return 0, err
	}
	return b.outcome(ctx, x, connection)
}

// headerRoom is more than the headers of a write take.
const headerRoom = 512

// stage sends all but a batch's last message.
func (b *backend) stage(ctx context.Context, x *exchange, messages []*nats.Msg) error {
	count, bytes := 0, 0
	for i, msg := range messages {
		count, bytes = count+1, bytes+len(msg.Subject)+len(msg.Data)
		wait := count >= windowWrites || bytes >= windowBytes
		if wait {
			count, bytes, msg.Reply = 0, 0, x.reply(strconv.Itoa(i))
		} else if i == 0 || len(msg.Data) > largeValue {
			msg.Reply = x.reply(labelStaged) // without which the cause of a refusal would be lost
		}
		if err := b.conn.PublishMsg(msg); err != nil {
			return err
		}
		for wait {
			reply, err := x.next(ctx, windowSilence)
			if err == nil && !isStaged(reply) {
				_, err = sequenceOf(reply)
			}
			if err != nil {
				return err
			}
			wait = reply.Subject != msg.Reply
		}
	}
	return nil
}

// largeValue is the size from which a value is likely to be what exceeds an account's limit.
const largeValue = 4 << 10

func isStaged(reply *nats.Msg) bool { return len(reply.Data) == 0 && statusOf(reply) == "" }

// outcome waits for the answer to a batch that began on a connection.
//
// A refusal alone is no proof: a deposed leader may refuse a batch that its successor, which has heard it too, goes
// on to apply. So a barrier follows it, a write that only the real leader can acknowledge, and only after it has
// answered the batch. That also brings this backend's reads up to date with whatever it was in conflict with.
// A barrier follows silence too, and tells a leader that is slow from one that has gone.
func (b *backend) outcome(ctx context.Context, x *exchange, connection uint64) (uint64, error) {
	var refusal error
	barrier := replacement(b.barrier())
	barrier.Reply = x.reply(labelBarrier)
	for began, silence := time.Now(), firstSilence; ; {
		reply, err := x.next(ctx, silence)
		if err != nil {
			silence = commitSilence
			b.faults.ask()
			if ctx.Err() != nil || time.Since(began) > maxWait {
				return 0, err
			} else if b.conn.PublishMsg(barrier) != nil {
				return 0, errUnanswered
			}
			continue
		} else if isStaged(reply) {
			continue
		}
		sequence, err := sequenceOf(reply)
		if err == nil {
			b.observe(sequence)
		}
		switch {
		case reply.Subject == barrier.Reply:
			// A stream that takes no barrier takes no batch either, but may have taken one that was in conflict elsewhere.
			confirmed := err == nil || errors.Is(classify(err), storage.ErrRefused) && errors.Is(refusal, storage.ErrRefused)
			if refusal != nil && confirmed && b.conn.Stats().Reconnects == connection {
				return 0, refusal
			} else if refusal != nil {
				return 0, fmt.Errorf("the commit was rejected (%s), which could not be confirmed: %w", refusal.Error(), cmp.Or(err, errUnanswered))
			} else if !isFull(err) { // a full stream refuses a barrier out of turn
				return 0, errUnanswered
			}
		case err == nil:
			return sequence, nil
		case refusal != nil:
		case errors.Is(err, nats.ErrNoResponders): // nobody has all of the batch
			return 0, fmt.Errorf("%w: %w", errNotTaken, err)
		default:
			if refusal = classify(err); refusal == nil {
				return 0, err
			} else if b.conn.PublishMsg(barrier) != nil {
				return 0, errUnanswered
			}
		}
	}
}
