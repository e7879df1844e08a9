package codec

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// checkStrings fails if encoding/json has replaced bytes of v that are not UTF-8. It writes the replacement
// character as an escape only then, so few values need the walk.
func checkStrings(data []byte, v any) error {
	if !bytes.Contains(data, []byte(`\ufffd`)) {
		return nil
	}
	value := reflect.ValueOf(v).Elem()
	if path, found := invalidString(value); found {
		return fmt.Errorf("%v%s is not valid UTF-8, so JSON would alter it; use a []byte", value.Type(), path)
	}
	return nil
}

// invalidString walks what JSON has just walked, so there is no cycle.
func invalidString(v reflect.Value) (path string, found bool) {
	if !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && v.IsNil() {
		return "", false
	}
	if v.CanAddr() && marshalsItself(v.Addr().Type()) {
		v = v.Addr()
	}
	if v.Type().Implements(jsonMarshaler) {
		return "", false
	}
	if v.Type().Implements(textMarshaler) && v.CanInterface() {
		text, _ := v.Interface().(encoding.TextMarshaler).MarshalText() // it has just succeeded
		return "", !utf8.Valid(text)
	}
	switch v.Kind() {
	case reflect.String:
		return "", !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return invalidString(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if path, found = invalidString(v.Index(i)); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	case reflect.Map:
		for key, element := range v.Seq2() {
			if path, found = invalidString(key); !found {
				path, found = invalidString(element)
			}
			if found {
				return fmt.Sprintf("[%.40q]%s", fmt.Sprint(key), path), true
			}
		}
	case reflect.Struct:
		for f, field := range v.Fields() {
			if f.Tag.Get("json") == "-" || !f.IsExported() && !f.Anonymous {
				continue
			}
			if path, found = invalidString(field); found {
				return "." + f.Name + path, true
			}
		}
	default:
	}
	return "", false
}

// checkKnown fails if a message, or one inside it, has fields that its type lacks.
func checkKnown(m proto.Message) error {
	return protorange.Range(m.ProtoReflect(), func(at protopath.Values) error {
		if inner, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok && len(inner.GetUnknown()) > 0 {
			return fmt.Errorf("it has fields that %s lacks", inner.Descriptor().FullName())
		}
		return nil
	})
}
