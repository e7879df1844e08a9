package entity

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/proto/storev1"
)

// stateType is a kind's S where code is not generic. Each any in it is a *S.
type stateType interface {
	// prepare readies the type of a durable kind, or says why it cannot be stored.
	prepare(past history) error
	// shape returns the type's fields and the version of its Schema.
	shape() (*storev1.Shape, int64)
	newState() any
	// snapshot describes a state of any type, so that a change to it shows.
	snapshot(state any) string
	isZero(state any) bool
	// adopt upgrades and checks a stored state, which is nil if there is none.
	adopt(record *storev1.State) (*encodedState, error)
	// load is adopt and decode in one, for a state that no turn is to change.
	load(record *storev1.State) (any, error)
	// upgrades reports whether adopt and load would call the Schema's function.
	upgrades(record *storev1.State) bool
	encoding() codec.Encoding
	schema() int64
	// fromJSON and toJSON are for an operator.
	fromJSON(data []byte) (*encodedState, error)
	toJSON(from *encodedState) ([]byte, error)
	// decode returns a state for one turn to keep.
	decode(from *encodedState) (any, error)
	// encode returns what a turn has made of last, or nil if that is no change.
	encode(last *encodedState, state any) (*encodedState, error)
}

// encodedState is a durable entity's state between turns.
type encodedState struct {
	data   []byte         // as this host's type writes it
	added  *codec.Stored  // the fields that another version of the type added
	record *storev1.State // as it is stored, which an upgrade alone does not change; nil until a turn has changed it
	spare  any            // data, decoded ahead for the next turn, or nil
}

// isApart reports whether data is a second copy beside the record's, as after an upgrade.
func (e *encodedState) isApart() bool {
	stored := e.record.GetData()
	return len(stored) > 0 && len(e.data) > 0 && &stored[0] != &e.data[0]
}

type stateOf[S any] struct {
	codec   *codec.Codec[S] // nil for a volatile kind
	past    history
	zero    []byte // the encoded zero value
	version int64
	upgrade func(from int, encoded []byte) (S, error)
}

func (s *stateOf[S]) prepare(past history) (err error) {
	s.codec = codec.For[S]()
	s.past = past
	if err = s.codec.Err(); err == nil {
		s.zero, err = s.codec.Marshal(new(S))
	}
	return err
}

func (s *stateOf[S]) shape() (*storev1.Shape, int64) { return s.codec.Shape(), s.version }

func (s *stateOf[S]) newState() any {
	state := new(S)
	if s.codec != nil && s.codec.Encoding == codec.Protobuf {
		_ = s.codec.Copy(nil, state) // an empty message, in place of a nil pointer that no handler could use
	}
	return state
}

func (s *stateOf[S]) snapshot(state any) string {
	if typed, ok := state.(*S); ok && s.codec != nil {
		if data, err := s.codec.Marshal(typed); err == nil {
			return string(data)
		}
	}
	return fmt.Sprintf("%#v", state)
}

func (s *stateOf[S]) isZero(state any) bool {
	return reflect.ValueOf(state).Elem().IsZero() || s.codec != nil && s.snapshot(state) == string(s.zero)
}

func (s *stateOf[S]) adopt(record *storev1.State) (*encodedState, error) {
	if record == nil {
		return &encodedState{data: s.zero}, nil
	}
	adopted := &encodedState{record: record}
	var err error
	switch from := record.GetSchema(); {
	case from > s.version || from < 0:
		err = fmt.Errorf("it has version %d, and this host's Schema is %d", from, s.version)
	case from < s.version:
		adopted.data, err = s.upgraded(record)
	default:
		err = s.read(adopted)
	}
	if err != nil {
		return nil, misfit(ErrSchema, "state", err)
	}
	return adopted, nil
}

func (s *stateOf[S]) load(record *storev1.State) (any, error) {
	if record.GetSchema() != s.version {
		adopted, err := s.adopt(record)
		if err != nil {
			return nil, err
		}
		return s.decode(adopted)
	}
	state := new(S)
	if _, err := s.decodeStored(record, state); err != nil {
		return nil, misfit(ErrSchema, "state", err)
	}
	return state, nil
}

func (s *stateOf[S]) upgrades(record *storev1.State) bool { return record.GetSchema() < s.version }

func (s *stateOf[S]) schema() int64 { return s.version }

func (s *stateOf[S]) encoding() codec.Encoding { return s.codec.Encoding }

func (s *stateOf[S]) decodeStored(record *storev1.State, into *S) (*codec.Stored, error) {
	return s.codec.DecodeStored(codec.Encoding(record.GetEncoding()), record.GetData(), into, s.past.ofState(s.version))
}

func (s *stateOf[S]) upgraded(record *storev1.State) ([]byte, error) {
	state, err := s.upgrade(int(record.GetSchema()), bytes.Clone(record.GetData()))
	if err != nil {
		return nil, fmt.Errorf("upgrading it from version %d: %w", record.GetSchema(), err)
	}
	return s.codec.Encode(&state)
}

// read fills in a state from its record.
func (s *stateOf[S]) read(e *encodedState) (err error) {
	state := new(S)
	e.added, err = s.decodeStored(e.record, state)
	if err != nil {
		return err
	}
	e.spare = state
	e.data, err = s.codec.Marshal(state)
	if bytes.Equal(e.data, e.record.GetData()) {
		e.data = e.record.GetData() // so that the entity holds one copy
	}
	return err
}

func (s *stateOf[S]) decode(from *encodedState) (any, error) {
	if spare := from.spare; spare != nil {
		from.spare = nil
		return spare, nil
	}
	if from.record == nil {
		return s.newState(), nil
	}
	state := new(S)
	if err := s.codec.Copy(from.data, state); err != nil {
		return nil, misfit(eventbus.ErrType, "state", err)
	}
	return state, nil
}

func (s *stateOf[S]) encode(last *encodedState, state any) (*encodedState, error) {
	data, copied, err := s.codec.EncodeWithCopy(state.(*S))
	if err != nil {
		return nil, misfit(eventbus.ErrType, "state", err)
	}
	if bytes.Equal(data, last.data) {
		return nil, nil
	}
	whole, added, err := s.codec.Keep(last.added, data)
	if err != nil {
		return nil, misfit(ErrSchema, "state", err)
	}
	if err = checkSize("state", whole, state); err != nil {
		return nil, err
	}
	if copied == nil {
		if copied, err = s.readBack(data); err != nil {
			return nil, misfit(eventbus.ErrType, "state", fmt.Errorf("it could not be read back: %w", err))
		}
	}
	record := &storev1.State{Schema: s.version, Encoding: storev1.Encoding(s.codec.Encoding), Data: whole}
	return &encodedState{data: data, added: added, record: record, spare: copied}, nil
}

// readBack decodes the next turn's copy now, so that what could not be loaded again is never stored.
func (s *stateOf[S]) readBack(data []byte) (*S, error) {
	state := new(S)
	if s.codec.Encoding == codec.JSON {
		return state, s.codec.Copy(data, state)
	}
	_, err := s.codec.DecodeStored(codec.Protobuf, data, state, s.past.ofStateAtHand(s.version)) // it may have a sender's fields
	return state, err
}
