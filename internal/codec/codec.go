// Package codec turns users' values into bytes and back, for all that is stored or sent. It keeps two rules.
//
// A value reads back equal, or Encode refuses it. What a type shows is refused by Err. What only a value shows is
// found by a walk of the parts at risk and, where the type's own methods are at work, by decoding it and comparing.
// A type with no such part pays for neither.
//
// A field may be added in one version of a program and unknown to another, and a renamed one never reads as zero.
// An unknown field that is zero is ignored. What becomes of one that is set depends on what the value is:
//
//	DecodeStored    It is kept, if some version has had it beside all of this type's fields. Else it is an error.
//	DecodeBody      It is an error, since the handler would act on part of what was asked.
//	DecodeMessage   It is ignored, unless a field that the type always writes is missing too.
package codec

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec/layout"
	"github.com/vertigo/vertigo/proto/storev1"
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

// Type is what is known of one Go type. It never changes.
type Type struct {
	Encoding Encoding

	goType reflect.Type
	root   *layout.Node // nil for protobuf
	// byAddress says that a value has methods that only a pointer to it shows.
	byAddress bool

	// These call the type's own methods, and so wait for first use: a Type may be made while packages initialize.
	faults func() []string
	shape  func() *storev1.Shape
	opaque func() bool
}

// Each Go type has one Type in each encoding, so that callers can compare them.
var jsonTypes, protobufTypes sync.Map // from reflect.Type to *Type

// JSONOf returns t as it is in JSON, even if it is a protobuf message.
func JSONOf(t reflect.Type) *Type {
	if known, ok := jsonTypes.Load(t); ok {
		return known.(*Type)
	}
	root := layout.Of(t)
	made := &Type{
		Encoding:  JSON,
		goType:    t,
		root:      root,
		byAddress: root.Has&layout.ByAddress != 0 || layout.IsMessage(t),
		faults:    sync.OnceValue(root.Faults),
		shape:     sync.OnceValue(func() *storev1.Shape { return shapeOfJSON(root) }),
		opaque:    sync.OnceValue(func() bool { return isMessage(t) && root.HasOpaque() }),
	}
	known, _ := jsonTypes.LoadOrStore(t, made)
	return known.(*Type)
}

// IsProtobuf reports whether t is a pointer to a generated message.
func IsProtobuf(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && layout.IsMessage(t.Elem())
}

func isMessage(t reflect.Type) bool { return layout.IsMessage(t) || IsProtobuf(t) }

// Faults lists the fields that cannot come back unless they are zero, each with its path and the reason.
func (t *Type) Faults() []string { return t.faults() }

// Err names the Faults, or is nil if there are none.
func (t *Type) Err() error {
	faults := t.faults()
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%v cannot be kept as JSON, because of %s; export or change each, or tag it `json:\"-\"`",
		t.goType, strings.Join(faults, ", "))
}

// Shape returns the type's fields, or nil if it has none. The caller must not change it.
func (t *Type) Shape() *storev1.Shape { return t.shape() }

// Codec is for the values of one type: protobuf for a generated message or a pointer to one, and else JSON.
// It refuses every value if the type has an Err, decodes into a zero *v, and returns a panic in the type's own methods
// as an error.
type Codec[T any] struct{ *Type }

// For returns the codec of T.
func For[T any]() *Codec[T] {
	t := reflect.TypeFor[T]()
	if !isMessage(t) {
		return &Codec[T]{JSONOf(t)}
	}
	if known, ok := protobufTypes.Load(t); ok {
		return &Codec[T]{known.(*Type)}
	}
	c := &Codec[T]{&Type{Encoding: Protobuf, goType: t, faults: func() []string { return nil }}}
	c.shape = sync.OnceValue(func() *storev1.Shape { return shapeOfMessage(c.newMessage(new(T)).ProtoReflect().Descriptor()) })
	known, _ := protobufTypes.LoadOrStore(t, c.Type)
	return &Codec[T]{known.(*Type)}
}

// Encode returns the bytes of *v, which are the same for equal values. It fails if they would not read back equal.
func (c *Codec[T]) Encode(v *T) ([]byte, error) {
	data, _, err := c.EncodeWithCopy(v)
	return data, err
}

// EncodeWithCopy is Encode, and also returns the copy that it has decoded to check the bytes, if it needed one.
func (c *Codec[T]) EncodeWithCopy(v *T) (data []byte, copied *T, err error) {
	if err = c.Err(); err != nil {
		return nil, nil, err
	}
	defer c.recoverAt(v, &err)
	if c.Encoding == Protobuf {
		data, err = EncodeProtobuf(c.message(v))
		return data, nil, err
	}
	data, back, err := c.encodeJSON(v, reflect.ValueOf(v).Elem())
	copied, _ = back.(*T)
	return data, copied, err
}

// Marshal is Encode without its checks, for a value that has just been decoded, or whose bytes are only compared.
func (c *Codec[T]) Marshal(v *T) (data []byte, err error) {
	defer c.recoverAt(v, &err)
	if c.Encoding == Protobuf {
		return deterministic.Marshal(c.message(v))
	}
	if data, err = marshalJSON(v); err != nil {
		return nil, c.explain(err, reflect.ValueOf(v).Elem())
	}
	return data, nil
}

// Copy decodes what Encode or Marshal has returned.
func (c *Codec[T]) Copy(data []byte, v *T) (err error) {
	defer recoverInto(&err)
	if c.Encoding == Protobuf {
		return proto.Unmarshal(data, c.newMessage(v))
	}
	return c.unmarshalJSON(data, v)
}

// DecodeStored reads a state or a map's value. The result is for Keep.
func (c *Codec[T]) DecodeStored(encoding Encoding, data []byte, v *T, history History) (_ *Stored, err error) {
	if err = c.canRead(encoding); err != nil {
		return nil, err
	}
	defer recoverInto(&err)
	if c.Encoding == Protobuf {
		return nil, c.decodeStoredProtobuf(data, c.newMessage(v), history)
	}
	return c.decodeStoredJSON(data, v, history)
}

// DecodeBody reads the body of a call to an entity.
func (c *Codec[T]) DecodeBody(encoding Encoding, data []byte, v *T, history History) (err error) {
	if err = c.canRead(encoding); err != nil {
		return err
	}
	defer recoverInto(&err)
	if c.Encoding == Protobuf {
		return decodeBodyProtobuf(data, c.newMessage(v))
	}
	return c.decodeBodyJSON(data, v, history)
}

// DecodeMessage reads a reply.
func (c *Codec[T]) DecodeMessage(encoding Encoding, data []byte, v *T) (err error) {
	if err = c.canRead(encoding); err != nil {
		return err
	}
	defer recoverInto(&err)
	if c.Encoding == Protobuf {
		return DecodeProtobuf(data, c.newMessage(v))
	}
	return c.decodeMessageJSON(data, v)
}

func (t *Type) canRead(encoding Encoding) error {
	if encoding != t.Encoding {
		return fmt.Errorf("it is %v, and %v is read as %v", encoding, t.goType, t.Encoding)
	}
	return t.Err()
}

func (c *Codec[T]) message(v *T) proto.Message {
	if c.goType.Kind() == reflect.Pointer {
		return any(*v).(proto.Message)
	}
	return any(v).(proto.Message)
}

// newMessage is message, and first makes *v point to an empty one if T is a pointer.
func (c *Codec[T]) newMessage(v *T) proto.Message {
	if c.goType.Kind() == reflect.Pointer {
		*v = reflect.New(c.goType.Elem()).Interface().(T)
	}
	return c.message(v)
}

// recoverAt is recoverInto, and names the part of *v whose marshaller has panicked.
func (c *Codec[T]) recoverAt(v *T, err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	*err = fmt.Errorf("has a marshaller that panicked: %v", cause)
	if c.Encoding == JSON {
		*err = c.locate(*err, reflect.ValueOf(v).Elem())
	}
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("its marshaller panicked: %v", cause)
	}
}
