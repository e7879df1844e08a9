package cluster

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
)

const (
	jsonEncoding     = "json"
	protobufEncoding = "protobuf"
)

type codecs struct {
	byType map[reflect.Type]*customCodec
	byName map[string]*customCodec
	plans  *container.SyncMap[reflect.Type, *plan]
	log    func() *slog.Logger // the link sets log
}

func newCodecs() codecs {
	return codecs{byType: map[reflect.Type]*customCodec{}, byName: map[string]*customCodec{}, plans: new(container.SyncMap[reflect.Type, *plan])}
}

type customCodec struct {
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
		c := &customCodec{name, func(v any) ([]byte, error) { return encode(v.(T)) }, func(data []byte) (any, error) { return decode(data) }}
		s.byType[t], s.byName[name] = c, c
		return nil
	}
}

// guarded runs user code, such as a MarshalJSON method, whose failure is the message's and not the node's.
func guarded(doing string, convert func() error) (err error) {
	core.Guard(func() { err = convert() }, func(panicked error) {
		if err = cmp.Or(panicked, err); err != nil {
			err = bodyError(doing, err)
		}
	})
	return err
}

func bodyError(doing string, cause error) error {
	return fmt.Errorf("%w: %s the body: %w", eventbus.ErrType, doing, cause)
}

// callCodec runs a function that was given to WithCodec, as a hook. Other bodies are spared the goroutine that this takes.
func callCodec[In, Out any](convert func(In) (Out, error), in In) (out Out, err error) {
	core.GuardHook(func() { out, err = convert(in) }, func(panicked error) { err = cmp.Or(panicked, err) })
	return out, err
}

// plan is how the bodies of one type travel. It never changes.
type plan struct {
	name       string
	custom     *customCodec
	isProtobuf bool
	json       *codec.Type
}

func (c *codecs) CheckType(t reflect.Type) { c.planFor(t) }

func (c *codecs) planFor(t reflect.Type) *plan {
	if p, ok := c.plans.Load(t); ok {
		return p
	}
	p := &plan{name: t.String(), custom: c.byType[t], isProtobuf: codec.IsProtobuf(t), json: codec.JSONOf(t)}
	p, known := c.plans.LoadOrStore(t, p)
	if known || p.custom != nil || p.isProtobuf || t.Kind() == reflect.Interface {
		return p
	}
	if faults := p.json.Faults(); len(faults) > 0 {
		c.log().Warn("a body's type has fields that cannot travel between nodes unless they are zero", "type", p.name, "fields", faults)
	}
	return p
}

func (c *codecs) Encode(body any) (core.Encoded, error) {
	e := core.Encoded{Encoding: jsonEncoding}
	if body == nil {
		e.Data = []byte("null")
		return e, nil
	}
	t := reflect.TypeOf(body)
	p := c.planFor(t)
	e.Type = p.name
	err := guarded("encoding", func() (err error) {
		message, _ := body.(proto.Message)
		switch {
		case p.custom != nil:
			e.Encoding = p.custom.name
			e.Data, err = callCodec(p.custom.encode, body)
		case p.isProtobuf && message.ProtoReflect().IsValid(): // a nil message goes as JSON's null
			e.Encoding, e.Type = protobufEncoding, string(proto.MessageName(message))
			e.Data, err = codec.EncodeProtobuf(message)
		default:
			e.Data, err = p.json.EncodeValue(body)
		}
		return err
	})
	return e, err
}

func (c *codecs) Decode(e core.Encoded, want reflect.Type) (body any, err error) {
	err = guarded("decoding", func() (err error) {
		switch e.Encoding {
		case jsonEncoding:
			body, err = c.planFor(want).json.DecodeValue(e.Data)
			return err
		case protobufEncoding:
			body, err = decodeProtobuf(e, want, c.planFor(want).isProtobuf)
		default:
			custom := c.byName[e.Encoding]
			if custom == nil {
				return fmt.Errorf("this node has no codec named %.80q", e.Encoding)
			}
			body, err = callCodec(custom.decode, bytes.Clone(e.Data)) // the codec may keep the bytes, which are part of a whole frame
		}
		if err == nil && body != nil && !reflect.TypeOf(body).AssignableTo(want) {
			err = fmt.Errorf("it is %T, not %v", body, want)
		}
		return err
	})
	return body, err
}

func decodeProtobuf(e core.Encoded, want reflect.Type, isMessage bool) (proto.Message, error) {
	var kind protoreflect.MessageType
	if isMessage {
		if kind = reflect.Zero(want).Interface().(proto.Message).ProtoReflect().Type(); string(kind.Descriptor().FullName()) != e.Type {
			return nil, fmt.Errorf("it is %.200q, not %s", e.Type, kind.Descriptor().FullName())
		}
	} else if found, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(e.Type)); err == nil {
		kind = found
	} else {
		return nil, fmt.Errorf("this program does not link the message %.200q", e.Type)
	}
	message := kind.New().Interface()
	return message, codec.DecodeProtobuf(e.Data, message)
}

func (l *link) Encode(body any) (packet.Encoded, error) {
	e, err := l.codecs.Encode(body)
	return packet.Encoded(e), err
}

// Decode is called as a packet is received, so events is held.
func (l *link) Decode(e packet.Encoded, want reflect.Type) (any, error) {
	if l.reader.isolates {
		return l.decodeApart(core.Encoded(e), want)
	}
	l.reader.decoding = true
	body, err := l.codecs.Decode(core.Encoded(e), want)
	l.reader.decoding = false // not deferred: resubscribe finds it set after runtime.Goexit
	return body, err
}

func (l *link) decodeApart(e core.Encoded, want reflect.Type) (body any, err error) {
	core.Isolate(func() { body, err = l.codecs.Decode(e, want) }, func(panicked error) {
		if panicked != nil {
			err = bodyError("decoding", panicked)
		}
	})
	return body, err
}
