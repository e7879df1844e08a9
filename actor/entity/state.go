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
	// check returns the reason, if any, why the type cannot be stored.
	check() error
	newState() any
	// snapshot describes a state of any type, so that a change to it shows.
	snapshot(state any) string
	// adopt upgrades and checks what was loaded, and returns it as encode would give it.
	adopt(stored *storev1.State) (*storev1.State, error)
	// decode is for what adopt or encode has returned.
	decode(encoded *storev1.State) (any, error)
	// encode returns nil for the zero value.
	encode(state any) (*storev1.State, error)
}

type stateOf[S any] struct {
	codec   *codec.Codec[S]
	zero    []byte // the encoded zero value
	version int64
	upgrade func(from int, encoded []byte) (S, error)
}

func (s *stateOf[S]) check() (err error) {
	s.codec = codec.For[S]()
	s.zero, err = s.codec.Encode(new(S))
	return err
}

func (s *stateOf[S]) newState() any {
	state := new(S)
	if s.codec != nil && s.codec.Encoding == codec.Protobuf {
		_ = s.codec.Copy(nil, state) // an empty message, in place of a nil pointer that no handler could use
	}
	return state
}

func (s *stateOf[S]) snapshot(state any) string { return fmt.Sprintf("%#v", state) }

func (s *stateOf[S]) adopt(stored *storev1.State) (*storev1.State, error) {
	if stored == nil {
		return nil, nil
	}
	var state S
	var err error
	switch from := stored.GetSchema(); {
	case from > s.version || from < 0:
		err = fmt.Errorf("it has version %d, and this host's Schema is %d", from, s.version)
	case from < s.version:
		if state, err = s.upgrade(int(from), bytes.Clone(stored.GetData())); err != nil {
			err = fmt.Errorf("upgrading it from version %d: %w", from, err)
		}
	default:
		err = s.codec.Decode(codec.Encoding(stored.GetEncoding()), stored.GetData(), &state)
	}
	if err == nil {
		stored, err = s.encode(&state)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the state: %w", ErrSchema, err)
	}
	return stored, nil
}

func (s *stateOf[S]) decode(encoded *storev1.State) (any, error) {
	if encoded == nil {
		return s.newState(), nil
	}
	state := new(S)
	if err := s.codec.Copy(encoded.GetData(), state); err != nil {
		return nil, fmt.Errorf("%w: the state could not be read back: %w", eventbus.ErrType, err)
	}
	return state, nil
}

func (s *stateOf[S]) encode(state any) (*storev1.State, error) {
	encoded, err := encodeValue(s.codec, "state", state.(*S))
	if err != nil || bytes.Equal(encoded.data, s.zero) {
		return nil, err
	}
	return &storev1.State{Schema: s.version, Encoding: storev1.Encoding(encoded.encoding), Data: encoded.data}, nil
}

// value is a body or a reply: encoded or, for a volatile kind on one node, as it was given.
type value struct {
	given    any
	data     []byte
	encoding codec.Encoding // zero unless it is encoded
}

func encodeValue[T any](c *codec.Codec[T], what string, v *T) (value, error) {
	data, err := c.Encode(v)
	switch {
	case err != nil:
		return value{}, fmt.Errorf("%w: the %s: %w", eventbus.ErrType, what, err)
	case len(data) > maxValue:
		return value{}, fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", eventbus.ErrTooLarge, what, len(data), maxValue)
	}
	return value{data: data, encoding: c.Encoding}, nil
}

// pack returns v as a value. It is apart from encodeValue so that v stays on the stack unless it is encoded.
func pack[T any](c *codec.Codec[T], what string, v T, encode bool) (value, error) {
	if !encode {
		return value{given: v}, nil
	}
	return encodeValue(c, what, new(v))
}

// unpack undoes pack.
func unpack[T any](c *codec.Codec[T], what string, v *value) (T, error) {
	if v.encoding == 0 {
		given, ok := v.given.(T)
		if !ok && v.given != nil {
			return given, fmt.Errorf("%w: the %s is %T, not %v", eventbus.ErrType, what, v.given, reflect.TypeFor[T]())
		}
		return given, nil
	}
	decoded := new(T)
	if err := c.Decode(v.encoding, v.data, decoded); err != nil {
		return *new(T), fmt.Errorf("%w: the %s: %w", eventbus.ErrType, what, err)
	}
	return *decoded, nil
}
