package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/transport"
)

const (
	jsonEncoding     = "json"
	protobufEncoding = "protobuf"
)

type codecs struct {
	byType map[reflect.Type]*codec
	byName map[string]*codec
}

type codec struct {
	name   string
	encode func(any) ([]byte, error)
	decode func([]byte) (any, error)
}

// WithCodec sets how bodies of exactly the type T travel, in place of protobuf for a proto.Message and
// JSON for anything else. Every node that receives them needs a codec of the same name.
//
// Encode runs on the goroutine that sends or replies, or on one that makes room for a SendWait. Decode runs
// on the node's one receiving goroutine, outside any task. Both must be safe for concurrent use, and must not
// block or wait. An error or a panic fails the message with eventbus.ErrType.
func WithCodec[T any](name string, encode func(T) ([]byte, error), decode func([]byte) (T, error)) Option {
	return func(s *settings) error {
		t := reflect.TypeFor[T]()
		switch {
		case !namePattern.MatchString(name):
			return fmt.Errorf(`a codec's name is 1 to 64 letters, digits, "-" and "_", not %.80q`, name)
		case encode == nil || decode == nil:
			return fmt.Errorf("a function of codec %q is nil", name)
		case t.Kind() == reflect.Interface:
			return fmt.Errorf("codec %q needs a concrete type, not %v", name, t)
		case name == jsonEncoding || name == protobufEncoding || s.byName[name] != nil || s.byType[t] != nil:
			return fmt.Errorf("there is a codec named %q, or for %v, already", name, t)
		}
		c := &codec{name, func(v any) ([]byte, error) { return encode(v.(T)) }, func(data []byte) (any, error) { return decode(data) }}
		s.byType[t], s.byName[name] = c, c
		return nil
	}
}

// guarded runs user code, such as a MarshalJSON method, whose failure is the message's and not the node's.
func guarded(doing string, convert func() error) (err error) {
	core.Guard(func() { err = convert() }, func(panicked error) {
		if err = cmp.Or(panicked, err); err != nil {
			err = fmt.Errorf("%w: %s the body: %w", eventbus.ErrType, doing, err)
		}
	})
	return err
}

func (c codecs) Encode(body any) (transport.Encoded, error) {
	t, e := reflect.TypeOf(body), transport.Encoded{Encoding: jsonEncoding}
	if t != nil {
		e.Type = t.String()
	}
	err := guarded("encoding", func() (err error) {
		message, isProto := body.(proto.Message)
		switch custom := c.byType[t]; {
		case custom != nil:
			e.Encoding = custom.name
			e.Data, err = custom.encode(body)
		case isProto && message.ProtoReflect().IsValid(): // a nil one goes as JSON's null
			e.Encoding, e.Type = protobufEncoding, string(proto.MessageName(message))
			e.Data, err = proto.Marshal(message)
		default:
			e.Data, err = json.Marshal(body)
		}
		return err
	})
	return e, err
}

func (c codecs) Decode(e transport.Encoded, want reflect.Type) (body any, err error) {
	err = guarded("decoding", func() (err error) {
		switch custom := c.byName[e.Encoding]; {
		case custom != nil:
			body, err = custom.decode(bytes.Clone(e.Data)) // it may keep them, and they are part of a whole frame
		case e.Encoding == protobufEncoding:
			body, err = decodeProtobuf(e, want)
		case e.Encoding == jsonEncoding:
			into := reflect.New(want)
			err = json.Unmarshal(e.Data, into.Interface())
			body = into.Elem().Interface()
		default:
			err = fmt.Errorf("this node has no codec named %.80q", e.Encoding)
		}
		if err == nil && body != nil && !reflect.TypeOf(body).AssignableTo(want) {
			err = fmt.Errorf("it is %T, not %v", body, want)
		}
		return err
	})
	return body, err
}

func decodeProtobuf(e transport.Encoded, want reflect.Type) (proto.Message, error) {
	var kind protoreflect.MessageType
	if wanted, ok := reflect.Zero(want).Interface().(proto.Message); ok {
		if kind = wanted.ProtoReflect().Type(); string(kind.Descriptor().FullName()) != e.Type {
			return nil, fmt.Errorf("it is %.200q, not %s", e.Type, kind.Descriptor().FullName())
		}
	} else if found, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(e.Type)); err == nil {
		kind = found
	} else {
		return nil, fmt.Errorf("this program does not link the message %.200q", e.Type)
	}
	message := kind.New().Interface()
	return message, proto.Unmarshal(e.Data, message)
}
