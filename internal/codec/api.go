package codec

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// An HTTP API has no older clients to humour, as the bridge has. So every message is protojson, and no field is ignored.

// DecodeForAPI reads one JSON value into a zero *v, and refuses any field that T lacks.
func DecodeForAPI[T any](data []byte, v *T) error {
	c := For[T]()
	if c.Encoding == Protobuf {
		return protojson.Unmarshal(data, c.newMessage(v))
	}
	m, err := c.decodeJSON(data, v, nil)
	if m != nil {
		return &FieldError{m.unknown[0].at.String(), "is unknown"}
	}
	return err
}

// EncodeForAPI is EncodeForClient, with protojson for every message.
func EncodeForAPI[T any](v *T) ([]byte, error) {
	message, isMessage := any(*v).(proto.Message)
	if isMessage {
		return protojson.Marshal(message)
	}
	c := For[T]()
	if c.Encoding == Protobuf {
		return protojson.Marshal(c.message(v))
	}
	return EncodeForClient(*v)
}
