package jetstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/storage"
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

// JetStream's error codes that the client has no names for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeServerFull       jetstream.ErrorCode = 10023
	codeMessageTooLarge  jetstream.ErrorCode = 10054
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeSealed           jetstream.ErrorCode = 10109
	codeWriteUnderWay    jetstream.ErrorCode = 10164
	codeTTLDisabled      jetstream.ErrorCode = 10166
	codeBatchesDisabled  jetstream.ErrorCode = 10174
	codeBatchIncomplete  jetstream.ErrorCode = 10176
	codeBatchTooLarge    jetstream.ErrorCode = 10199
	codeWrongLastMessage                     = jetstream.JSErrCodeStreamWrongLastSequence
)

const raiseBatchLimit = "raise jetstream { limits { batch { max_msgs } } } on each NATS server, and restart this node"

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

// sendBatch publishes the writes as one atomic batch, and returns the sequence of the last.
func (b *backend) sendBatch(ctx context.Context, writes []storage.Write, expected []uint64) (uint64, error) {
	id, messages := rand.Text()[:16], make([]*nats.Msg, len(writes))
	maxPayload := int(b.conn.MaxPayload())
	for i := range writes {
		msg := b.message(&writes[i])
		msg.Header.Set(headerBatchID, id)
		msg.Header.Set(headerBatchSequence, strconv.Itoa(i+1))
		if writes[i].Conditional {
			msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(expected[i], 10))
		}
		// Before any is sent: a batch that is left open takes up one of the server's few places.
		if size := len(msg.Data) + headerRoom; size > maxPayload && maxPayload > 0 {
			return 0, fmt.Errorf("%w: a record needs %d bytes, and the server takes %d: raise its max_payload to 1MB",
				storage.ErrRefused, size, maxPayload)
		}
		messages[i] = msg
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	x := b.begin()
	defer x.end()
	final := messages[len(messages)-1]
	if err := b.stage(ctx, x, messages[:len(messages)-1]); err != nil {
		return 0, b.classify(ctx, err)
	}
	final.Header.Set(headerBatchCommit, "1")
	final.Reply = x.reply(labelCommit)
	if err := b.conn.PublishMsg(final); err != nil {
		return 0, err
	}
	return b.outcome(ctx, x)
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
			reply, err := x.next(ctx, patience)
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

// outcome waits for the answer to a batch.
//
// A refusal alone is no proof: a deposed leader may refuse a batch that its successor, which has heard it too, goes
// on to apply. So a barrier follows it, a write that only the real leader can acknowledge, and only after it has
// answered the batch. That also brings this backend's reads up to date with whatever it was in conflict with.
func (b *backend) outcome(ctx context.Context, x *exchange) (uint64, error) {
	var refusal error
	for {
		reply, err := x.next(ctx, patience)
		if err != nil {
			return 0, err
		} else if isStaged(reply) {
			continue
		}
		sequence, err := sequenceOf(reply)
		if err == nil {
			b.observe(sequence)
		}
		switch barrier := reply.Subject == x.reply(labelBarrier); {
		case barrier && (err == nil || isFull(err) && !errors.Is(refusal, storage.ErrConflict)):
			return 0, refusal
		case barrier:
			return 0, fmt.Errorf("the commit was rejected (%s), which could not be confirmed: %w", refusal.Error(), err)
		case err == nil:
			return sequence, nil
		case refusal != nil:
		case errors.Is(err, nats.ErrNoResponders): // nobody has all of the batch
			return 0, b.classify(ctx, err)
		default:
			if refusal = b.classify(ctx, err); !errors.Is(refusal, storage.ErrConflict) && !errors.Is(refusal, storage.ErrRefused) {
				return 0, refusal
			}
			if err := b.conn.PublishRequest(b.barrier(), x.reply(labelBarrier), nil); err != nil {
				return 0, err
			}
		}
	}
}

// isFull reports whether the stream takes no more.
func isFull(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return false
	}
	switch refusal.ErrorCode {
	case codeAccountFull, codeServerFull, codeSealed:
		return true
	case codeStoreFailed: // with any other cause, part of the batch may be on disk
		return refusal.Description == "maximum bytes exceeded" || refusal.Description == "maximum messages exceeded"
	}
	return false
}

// classify wraps a server's answer to a batch in ErrConflict or ErrRefused, if that is what it means.
func (b *backend) classify(ctx context.Context, err error) error {
	var advice string
	switch code := codeOf(err); {
	case code == codeWrongLastMessage || code == codeWriteUnderWay:
		return storage.ErrConflict
	case errors.Is(err, nats.ErrNoResponders) && b.isGone(ctx):
		return refuseIfLost(ErrLost)
	case code == codeBatchTooLarge:
		advice = raiseBatchLimit
	case code == codeMessageTooLarge || code == codeBatchesDisabled || code == codeTTLDisabled || code == codeSealed:
		advice = "the stream's settings have changed: undo that"
	case isFull(err):
		advice = "raise the stream's max_bytes, the account's max_file or the server's max_file_store"
	default:
		return err
	}
	return fmt.Errorf("%w: %w: %s", storage.ErrRefused, err, advice)
}
