// Package codec turns users' values into bytes and back, and refuses where that would lose something.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Encoding is how a value is written. The numbers are stored.
type Encoding int32

// The encodings.
const (
	JSON Encoding = iota + 1
	Protobuf
)

func (e Encoding) String() string {
	switch e {
	case JSON:
		return "JSON"
	case Protobuf:
		return "protobuf"
	}
	return fmt.Sprintf("encoding %d", int32(e))
}

// Codec is for the values of one type: protobuf for a generated message or a pointer to one, and else JSON.
// It never changes. A panic in a type's own marshaller is returned as an error.
type Codec[T any] struct {
	// Err names the fields that would be lost or cannot be encoded, or is nil. Encode and Decode return it too.
	Err      error
	Encoding Encoding

	isPointer bool // to a generated message
}

// For returns the codec of T. It walks the type, so callers keep the result.
func For[T any]() *Codec[T] {
	t := reflect.TypeFor[T]()
	switch {
	case t.Kind() == reflect.Pointer && isGenerated(t.Elem()):
		return &Codec[T]{Encoding: Protobuf, isPointer: true}
	case isGenerated(t):
		return &Codec[T]{Encoding: Protobuf}
	}
	c, shape := &Codec[T]{Encoding: JSON}, ShapeOf(t)
	if fields := slices.Concat(shape.Unsupported, shape.Lost, shape.Unreadable); len(fields) > 0 {
		c.Err = fmt.Errorf("%v cannot be kept as JSON, because of %s; export or change each, or tag it `json:\"-\"`",
			t, strings.Join(fields, ", "))
	}
	return c
}

// isGenerated is false for a struct that only embeds a message, whose other fields protobuf would drop.
func isGenerated(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(protoMessage) &&
		!slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous })
}

// Encode returns the bytes of *v, which are the same for equal values.
func (c *Codec[T]) Encode(v *T) (data []byte, err error) {
	if c.Err != nil {
		return nil, c.Err
	}
	defer recoverInto(&err)
	if c.Encoding == Protobuf {
		return proto.MarshalOptions{Deterministic: true}.Marshal(c.message(v))
	}
	if data, err = json.Marshal(v); err == nil {
		err = checkStrings(data, v)
	}
	return data, err
}

// Decode reads data, which has that encoding, into a zero *v. It fails if data has fields that T lacks.
func (c *Codec[T]) Decode(encoding Encoding, data []byte, v *T) error {
	if encoding != c.Encoding {
		return fmt.Errorf("it is %v, and %v is read as %v", encoding, reflect.TypeFor[T](), c.Encoding)
	}
	return c.decode(data, v, true)
}

// Copy is Decode, but faster, for what Encode has returned.
func (c *Codec[T]) Copy(data []byte, v *T) error { return c.decode(data, v, false) }

func (c *Codec[T]) decode(data []byte, v *T, strict bool) (err error) {
	if c.Err != nil {
		return c.Err
	}
	defer recoverInto(&err)
	switch {
	case c.Encoding == Protobuf:
		if c.isPointer {
			*v = reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
		}
		if err = proto.Unmarshal(data, c.message(v)); err == nil && strict {
			err = checkKnown(c.message(v))
		}
		return err
	case !strict:
		return json.Unmarshal(data, v)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(v); err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		err = errors.New("there is more after the JSON value")
	}
	return err
}

func (c *Codec[T]) message(v *T) proto.Message {
	if c.isPointer {
		return any(*v).(proto.Message)
	}
	return any(v).(proto.Message)
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("its marshaller panicked: %v", cause)
	}
}
