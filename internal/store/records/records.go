// Package records names, encodes and decodes all that Vertigo stores. It needs no runtime.
// docs/internals/store-format.md describes the same. No key or encoding that has been released may change.
package records

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/storev1"
)

// Format is that of a new store, and of each record that needs no newer one. Release 3dac072 reads no other.
const Format = 1

var (
	// ErrSchema is entity.ErrSchema. It marks each error about a record of entities.
	ErrSchema = errors.New("the stored record does not fit this program")
	// ErrNewer marks a record that a later release has written. It must be left as it is.
	ErrNewer = errors.New("a newer version of Vertigo wrote it")
)

// Encode returns the bytes of a record. Its string fields hold only names that have been checked, so it cannot fail.
func Encode(record proto.Message) []byte {
	data, err := proto.Marshal(record)
	if err != nil {
		panic(err)
	}
	return data
}

// versioned is a record that is refused if it has fields that this code lacks, since to write it back would lose them.
type versioned interface {
	proto.Message
	GetFormat() uint32
}

func decodeVersioned(data []byte, into versioned) error {
	switch err := proto.Unmarshal(data, into); {
	case err != nil:
		return fmt.Errorf("it is damaged: %w", err)
	case into.GetFormat() == 0:
		return errors.New("it is damaged: it has no format")
	case into.GetFormat() > formatOf(into) || len(into.ProtoReflect().GetUnknown()) > 0:
		return ErrNewer
	}
	return nil
}

// formatOf returns the format that this code would give a record.
func formatOf(record versioned) uint32 {
	switch r := record.(type) {
	case *storev1.Entry, *storev1.Mail:
		return WorkflowFormat
	case *storev1.Entity:
		return EntityFormat(r.GetReminders())
	case *storev1.Message:
		if r.GetReplyTo() != nil {
			return WorkflowFormat
		}
	}
	return Format
}

// decodeOpen reads a record that may gain fields, which older code ignores. what names it in an error.
func decodeOpen(data []byte, into proto.Message, what string) error {
	if err := proto.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", what, err)
	}
	return nil
}

// Digest is the SHA-256 of the parts, each after its length.
func Digest(parts ...string) string {
	data := make([]byte, 0, 256) // on the stack
	for _, part := range parts {
		data = binary.BigEndian.AppendUint32(data, uint32(len(part)))
		data = append(data, part...)
	}
	sum := sha256.Sum256(data)
	return string(sum[:])
}
