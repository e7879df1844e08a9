package records

import (
	"encoding/binary"
	"math"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The records of workflows. A run's own is the state of its entity.

const (
	// WorkflowFormat is the format of a store that has them, and of those that name one.
	WorkflowFormat = 2
	// WorkflowPrefix and a workflow's name are the name of its kind.
	WorkflowPrefix = "workflow/"
	// maxErrorText is how much of an error's text, and of its message, is kept.
	maxErrorText = 32 << 10
)

// The first byte of an item in the table Journals.
const (
	FailingItem = 'f'
	EntryItem   = 'j'
	MailItem    = 'm'
)

// ValueShapes is the range of the Shapes records of all workflows' values.
var ValueShapes = shapesOf(WorkflowPrefix, "value shapes")

// Entry is the key of a numbered entry of the run's journal.
func (l Location) Entry(number uint32) storage.Key { return l.numbered(EntryItem, number) }

// Mail is the key of a signal, an answer or a cancellation that the journal does not have yet.
func (l Location) Mail(number uint32) storage.Key { return l.numbered(MailItem, number) }

// Failing is the key of what describes the failed tries of the step at a place.
func (l Location) Failing(place string) storage.Key {
	return l.in(storage.Journals, string(FailingItem)+place)
}

func (l Location) numbered(sort byte, number uint32) storage.Key {
	return l.in(storage.Journals, string(binary.BigEndian.AppendUint32([]byte{sort}, number)))
}

// ParseJournalItem returns the first byte of an item, and its number if it has one.
func ParseJournalItem(item string) (sort byte, number uint32) {
	var padded [5]byte
	copy(padded[:], item)
	return padded[0], binary.BigEndian.Uint32(padded[1:])
}

// RunsIn is the range of a kind's runs that are in a state, newest first.
func RunsIn(kind string, state storev1.RunState) storage.Range {
	return storage.Range{Partition: storage.Partition{Table: storage.Runs, Name: kind, Shard: uint16(state)}}
}

// Listed is the key of the run's entry among those in a state.
func (l Location) Listed(state storev1.RunState, started int64) storage.Key {
	age := binary.BigEndian.AppendUint64(nil, uint64(math.MaxInt64-started))
	return storage.Key{Partition: RunsIn(l.Shard.Kind, state).Partition, ID: string(age) + l.Key}
}

// ParseListed undoes Listed.
func ParseListed(listed storage.Key) (key string, started int64) {
	entry := ParseDue(listed.ID)
	return entry.Key, math.MaxInt64 - entry.At
}

// ErrorOf returns the record of an error. code is nil unless it has an eventbus.Failure, with that message.
func ErrorOf(text, message string, code *int64) *storev1.Error {
	return &storev1.Error{
		Text:    []byte(text[:min(len(text), maxErrorText)]),
		Message: []byte(message[:min(len(message), maxErrorText)]),
		Code:    code,
	}
}

// DecodeRun reads a run from the record of its entity.
func DecodeRun(record storage.Record) (*storev1.Run, error) {
	run := new(storev1.Run)
	if !record.Found {
		return run, nil
	}
	entity, err := DecodeEntity(record.Value)
	if err != nil {
		return nil, err
	}
	return run, asSchema(decodeOpen(entity.GetState().GetData(), run, "the run"))
}

// DecodeEntry reads an entry of a journal.
func DecodeEntry(data []byte) (*storev1.Entry, error) {
	entry := new(storev1.Entry)
	return entry, asSchema(decodeVersioned(data, entry))
}

// DecodeMail reads what has come for a run.
func DecodeMail(data []byte) (*storev1.Mail, error) {
	mail := new(storev1.Mail)
	return mail, asSchema(decodeVersioned(data, mail))
}

// DecodeRunSummary reads an entry of the table Runs.
func DecodeRunSummary(data []byte) (*storev1.RunSummary, error) {
	summary := new(storev1.RunSummary)
	return summary, asSchema(decodeOpen(data, summary, "the run's summary"))
}
