package entity

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/proto/storev1"
)

// An operator sees and gives every state as JSON, which for a generated message is protobuf's.

func (s *stateOf[S]) fromJSON(data []byte) (*encodedState, error) {
	if string(bytes.TrimSpace(data)) == "null" { // which a mistyped filter gives, and which would decode as the zero value
		return nil, errors.New("it is null")
	}
	state := s.newState().(*S)
	var added *codec.Stored
	var err error
	if s.codec.Encoding == codec.Protobuf {
		err = protojson.Unmarshal(data, messageIn(state))
	} else {
		added, err = s.decodeStored(&storev1.State{Encoding: storev1.Encoding_ENCODING_JSON, Data: data}, state)
	}
	if err != nil {
		return nil, err
	}
	return s.encode(&encodedState{data: []byte("no state's encoding"), added: added}, state)
}

func (s *stateOf[S]) toJSON(from *encodedState) ([]byte, error) {
	if s.codec.Encoding != codec.Protobuf {
		return from.data, nil
	}
	state, err := s.decode(from)
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(messageIn(state.(*S)))
}

// messageIn is for an S that is a generated message, or a pointer to one.
func messageIn[S any](state *S) proto.Message {
	if message, isOne := any(state).(proto.Message); isOne {
		return message
	}
	return any(*state).(proto.Message)
}
