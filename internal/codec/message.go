package codec

import (
	"errors"
	"reflect"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// The bus and the web take any type, so what is in this file refuses only the values that lose something. A panic in
// a type's own methods passes through, to the guards that they have for users' code.

// EncodeValue returns the JSON of a value of the type, or fails if that would not read back equal.
func (t *Type) EncodeValue(value any) (data []byte, err error) {
	data, _, err = t.encodeJSON(t.withAddress(value))
	return data, err
}

// DecodeValue is DecodeMessage, and returns a value of the type.
func (t *Type) DecodeValue(data []byte) (_ any, err error) {
	into := reflect.New(t.goType)
	if err = t.decodeMessageJSON(data, into.Interface()); err != nil {
		return nil, err
	}
	return into.Elem().Interface(), nil
}

// withAddress returns what to give the encoder for a value, so that it finds every marshaller, and the value itself.
func (t *Type) withAddress(value any) (any, reflect.Value) {
	v := reflect.ValueOf(value)
	if !t.byAddress {
		return value, v
	}
	pointer := reflect.New(t.goType)
	pointer.Elem().Set(v)
	return pointer.Interface(), pointer.Elem()
}

// EncodeForClient returns a value's JSON, on one line, for a reader that is not a Go program. So the value need not
// be one that Go could read back, but no part of it may be dropped or altered.
func EncodeForClient(value any) (data []byte, err error) {
	if value == nil {
		return []byte("null"), nil
	}
	t := JSONOf(reflect.TypeOf(value))
	value, v := t.withAddress(value)
	if t.opaque() && value.(proto.Message).ProtoReflect().IsValid() {
		return protojson.Marshal(value.(proto.Message))
	}
	if data, err = marshalJSON(value); err != nil {
		return nil, t.explain(err, v)
	}
	w := inspection{strings: hasReplacement(data)}
	if found := w.value(t.root, v); found != nil {
		return nil, found.in(t.goType)
	}
	if w.doubt && !utf8.Valid(data) {
		return nil, errors.New("a marshaller wrote text that is not valid UTF-8")
	}
	return data, nil
}

// DecodeFromClient is DecodeMessage for JSON of the form that EncodeForClient writes.
func DecodeFromClient[T any](data []byte, v *T) (err error) {
	c := Codec[T]{JSONOf(reflect.TypeFor[T]())}
	if c.opaque() {
		return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, c.newMessage(v))
	}
	return c.decodeMessageJSON(data, v)
}
