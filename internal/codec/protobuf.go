package codec

import (
	"cmp"
	"fmt"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vertigo/vertigo/proto/storev1"
)

// A message holds its unknown fields and writes them back, so nothing here has to keep them.

var deterministic = proto.MarshalOptions{Deterministic: true}

// EncodeProtobuf returns a message's bytes, or fails if they could not be read back.
func EncodeProtobuf(m proto.Message) ([]byte, error) {
	data, err := deterministic.Marshal(m)
	if err != nil {
		return nil, cmp.Or(findInvalidString(m), err)
	}
	if len(data) > 2*maxDepth && isRecursive(m.ProtoReflect().Descriptor()) {
		err = proto.Unmarshal(data, m.ProtoReflect().New().Interface())
	}
	return data, err
}

// findInvalidString names a field that the encoder's own error does not.
func findInvalidString(m proto.Message) error {
	return protorange.Range(m.ProtoReflect(), func(at protopath.Values) error {
		last := at.Index(-1)
		text, _ := last.Value.Interface().(string)
		if !utf8.ValidString(text) || last.Step.Kind() == protopath.MapIndexStep && !utf8.ValidString(last.Step.MapIndex().String()) {
			return fmt.Errorf("%.200s is not valid UTF-8; use bytes", at.Path)
		}
		return nil
	})
}

var recursive sync.Map // from a message's name to a bool

func isRecursive(message protoreflect.MessageDescriptor) bool {
	known, found := recursive.Load(message.FullName())
	if !found {
		known = reachesCycle(message, map[protoreflect.FullName]bool{})
		recursive.Store(message.FullName(), known)
	}
	return known.(bool)
}

// reachesCycle keeps in open the messages that it has met: true while it is inside one.
func reachesCycle(message protoreflect.MessageDescriptor, open map[protoreflect.FullName]bool) bool {
	if inside, met := open[message.FullName()]; met {
		return inside
	}
	open[message.FullName()] = true
	for i := range message.Fields().Len() {
		if inner := message.Fields().Get(i).Message(); inner != nil && reachesCycle(inner, open) {
			return true
		}
	}
	open[message.FullName()] = false
	return false
}

// DecodeProtobuf is DecodeMessage for a message of any type.
func DecodeProtobuf(data []byte, into proto.Message) error {
	_, err := decodeProtobuf(data, into)
	return err
}

func decodeBodyProtobuf(data []byte, into proto.Message) error {
	unknown, err := decodeProtobuf(data, into)
	if len(unknown) > 0 {
		return &FieldError{unknown[0].String(), fmt.Sprintf("is set, and %s has no such field", proto.MessageName(into))}
	}
	return err
}

// decodeStoredProtobuf accepts a field that no version has declared, since a value may have come from a newer sender.
func (t *Type) decodeStoredProtobuf(data []byte, into proto.Message, history History) error {
	unknown, err := decodeProtobuf(data, into)
	if len(unknown) == 0 {
		return err
	}
	return history.judge(func(shapes []*storev1.Shape) (bool, error) {
		additions := t.additions(shapes)
		sure := true
		for _, at := range unknown {
			if additions.has(at) {
				continue
			}
			if len(declarations(shapes, at)) > 0 {
				return false, t.notAdded(at)
			}
			sure = false
		}
		return sure, nil
	})
}

// decodeProtobuf returns the paths of the unknown fields. It fails if a known one has another type in data, since
// that would read as zero.
func decodeProtobuf(data []byte, into proto.Message) ([]*path, error) {
	err := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, into)
	if err != nil || proto.Size(into) == len(data) { // nothing was discarded, which saves a slow walk
		return nil, err
	}
	if err = proto.Unmarshal(data, into); err != nil {
		return nil, err
	}
	w := unknownWalk{seen: map[*path]bool{}}
	w.message(into.ProtoReflect(), new(path))
	if w.err != nil {
		return nil, w.err
	}
	return w.found, nil
}

type unknownWalk struct {
	found []*path
	seen  map[*path]bool
	err   error
}

func (w *unknownWalk) message(m protoreflect.Message, at *path) {
	for rest := m.GetUnknown(); len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest) // the decoder has checked it
		rest = rest[size:]
		field := at.toMember(numberName(number))
		if declared := m.Descriptor().Fields().ByNumber(number); declared != nil {
			w.err = &FieldError{field.String(), fmt.Sprintf("was written with another type than %s has", declared.FullName())}
		}
		if !w.seen[field] {
			w.seen[field] = true
			w.found = append(w.found, field)
		}
	}
	for f, value := range m.Range {
		w.field(f, value, at.toMember(numberName(f.Number())))
	}
}

func (w *unknownWalk) field(f protoreflect.FieldDescriptor, value protoreflect.Value, at *path) {
	switch {
	case f.IsMap():
		for _, element := range value.Map().Range {
			w.field(f.MapValue(), element, at.toMember(numberName(f.MapValue().Number())))
		}
	case f.Message() == nil:
	case f.IsList():
		for i := range value.List().Len() {
			w.message(value.List().Get(i).Message(), at)
		}
	default:
		w.message(value.Message(), at)
	}
}
