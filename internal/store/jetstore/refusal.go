package jetstore

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// JetStream's error codes that the client has no names for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeServerFull       jetstream.ErrorCode = 10023
	codeMessageTooLarge  jetstream.ErrorCode = 10054
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeRollupFailed     jetstream.ErrorCode = 10111
	codeSealed           jetstream.ErrorCode = 10109
	codeWriteUnderWay    jetstream.ErrorCode = 10164
	codeQueueFull        jetstream.ErrorCode = 10167
	codeTTLDisabled      jetstream.ErrorCode = 10166
	codeBatchesDisabled  jetstream.ErrorCode = 10174
	codeBatchIncomplete  jetstream.ErrorCode = 10176
	codeBatchTooLarge    jetstream.ErrorCode = 10199
	codeTooManyBatches   jetstream.ErrorCode = 10210
	codeWrongLastMessage                     = jetstream.JSErrCodeStreamWrongLastSequence
)

const raiseBatchLimit = "raise jetstream { limits { batch { max_msgs } } } on each NATS server, and restart this node"

// errNotTaken means that a batch was not applied, and never will be, for a reason that passes.
var errNotTaken = errors.New("no leader has taken the commit")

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

// classify wraps a server's answer to a batch in ErrConflict, ErrRefused or errNotTaken, or returns nil if it leaves
// the outcome open.
func classify(err error) error {
	var advice string
	switch code := codeOf(err); {
	case code == codeWrongLastMessage || code == codeWriteUnderWay:
		return storage.ErrConflict
	case code == codeBatchIncomplete || code == codeTooManyBatches || code == codeQueueFull:
		return fmt.Errorf("%w: %w", errNotTaken, err)
	case code == codeBatchTooLarge:
		advice = raiseBatchLimit
	case code == codeMessageTooLarge || code == codeBatchesDisabled || code == codeTTLDisabled || code == codeSealed ||
		code == codeRollupFailed:
		advice = "the stream's settings have changed: undo that"
	case isFull(err):
		advice = "raise the stream's max_bytes, the account's max_file or the server's max_file_store"
	default:
		return nil
	}
	return fmt.Errorf("%w: %w: %s", storage.ErrRefused, err, advice)
}
