package records

import (
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// receiptLife is longer than is promised, so that clocks which differ cannot cut it short.
const receiptLife = 25 * time.Hour

// DecodeEntity reads a state and its reminders.
func DecodeEntity(data []byte) (*storev1.Entity, error) {
	entity := new(storev1.Entity)
	return entity, asSchema(decodeVersioned(data, entity))
}

// DecodeMessage reads a send, or the body of a reminder.
func DecodeMessage(data []byte) (*storev1.Message, error) {
	message := new(storev1.Message)
	return message, asSchema(decodeVersioned(data, message))
}

// DecodeStuck reads what describes a failure.
func DecodeStuck(data []byte) (*storev1.Stuck, error) {
	stuck := new(storev1.Stuck)
	return stuck, asSchema(decodeOpen(data, stuck, "it"))
}

// DecodeReceipt reads what is remembered of an ID.
func DecodeReceipt(data []byte) (*storev1.Receipt, error) {
	receipt := new(storev1.Receipt)
	return receipt, asSchema(decodeOpen(data, receipt, "the ID's receipt"))
}

// PutReceipt returns the write of a receipt, which the store removes in time.
func PutReceipt(key storage.Key, receipt *storev1.Receipt) storage.Write {
	return storage.Write{Key: key, Value: Encode(receipt), TTL: receiptLife}
}

// DecodeMark reads the record of a delivery that was about to run.
func DecodeMark(data []byte) (*storev1.Mark, error) {
	mark := new(storev1.Mark)
	return mark, decodeOpen(data, mark, "the mark")
}

// PutMark returns the write of a mark. It expires in case its delivery is dropped, or runs where nothing looks for marks.
func PutMark(key storage.Key, mark *storev1.Mark) storage.Write {
	return storage.Write{Key: key, Value: Encode(mark), TTL: receiptLife}
}

func asSchema(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrSchema, err)
}
