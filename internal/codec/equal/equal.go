// Package equal compares a value with what was decoded from its JSON, and names the first part that differs.
//
// It is reflect.DeepEqual, but for what no program can be asked to rely on: whether an empty list or map is nil, a
// time's zone name and monotonic reading, how a number in an interface is typed, and fields tagged `json:"-"`.
package equal

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec/layout"
)

// Difference returns the path, such as ".Items[2].Price", of a part of back that is not as in sent. Both have one type.
func Difference(sent, back reflect.Value) (path string, found bool) {
	var c comparison
	return c.values(addressable(sent), addressable(back))
}

// comparison handles only addressable values, so that it can call the methods of unexported fields.
type comparison struct {
	seen map[pair]bool // what a type keeps to itself may have cycles
}

type pair struct {
	sent, back unsafe.Pointer
	of         reflect.Type
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

func (c *comparison) values(sent, back reflect.Value) (string, bool) {
	switch t := sent.Type(); {
	case t == layout.Time:
		return "", !sameTime(*sent.Addr().Interface().(*time.Time), *back.Addr().Interface().(*time.Time))
	case t == layout.RawMessage:
		return "", !bytes.Equal(asWritten(sent.Bytes()), asWritten(back.Bytes()))
	case t == layout.Number:
		return "", !sameNumber(sent.String(), back.String())
	case t.Kind() == reflect.Struct && structOf(t).isMessage:
		return "", !proto.Equal(sent.Addr().Interface().(proto.Message), back.Addr().Interface().(proto.Message))
	}
	path, differs := c.parts(sent, back)
	return path, differs && !saysEqual(sent, back)
}

func (c *comparison) parts(sent, back reflect.Value) (string, bool) {
	switch sent.Kind() {
	case reflect.Pointer:
		if sent.IsNil() || back.IsNil() {
			return "", sent.IsNil() != back.IsNil()
		}
		if c.repeats(sent, back) {
			return "", false
		}
		return c.values(sent.Elem(), back.Elem())
	case reflect.Interface:
		return c.held(sent.Elem(), back.Elem())
	case reflect.Struct:
		return c.fields(sent, back)
	case reflect.Slice, reflect.Array:
		return c.lists(sent, back, c.values)
	case reflect.Map:
		return c.maps(sent, back)
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return "", !sent.IsNil() && back.IsNil()
	default:
		return "", !sent.Equal(back)
	}
}

func (c *comparison) repeats(sent, back reflect.Value) bool {
	p := pair{sent.UnsafePointer(), back.UnsafePointer(), sent.Type()}
	if p.sent == p.back || c.seen[p] {
		return true
	}
	if c.seen == nil {
		c.seen = map[pair]bool{}
	}
	c.seen[p] = true
	return false
}

func (c *comparison) fields(sent, back reflect.Value) (string, bool) {
	for _, f := range structOf(sent.Type()).fields {
		sentField, backField := sent.Field(f.Index[0]), back.Field(f.Index[0])
		if !f.IsExported() {
			if mayBeFilled(sentField) {
				continue
			}
			sentField, backField = exposed(sentField), exposed(backField)
		}
		if path, differs := c.values(sentField, backField); differs {
			return "." + f.Name + path, true
		}
	}
	return "", false
}

// mayBeFilled reports whether an unexported field is one that an unmarshaller may set up, such as an index.
func mayBeFilled(field reflect.Value) bool {
	kind := field.Kind()
	return (kind == reflect.Map || kind == reflect.Slice) && field.IsNil()
}

func exposed(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

func (c *comparison) lists(sent, back reflect.Value, elements func(sent, back reflect.Value) (string, bool)) (string, bool) {
	if sent.Len() != back.Len() {
		return "", true
	}
	if sent.Type() == back.Type() && sent.Type().Elem() == reflect.TypeFor[byte]() {
		return "", !bytes.Equal(sent.Bytes(), back.Bytes())
	}
	for i := range sent.Len() {
		if path, differs := elements(sent.Index(i), back.Index(i)); differs {
			return fmt.Sprintf("[%d]%s", i, path), true
		}
	}
	return "", false
}

func (c *comparison) maps(sent, back reflect.Value) (string, bool) {
	if sent.Len() != back.Len() {
		return "", true
	}
	if sent.Len() == 0 || c.repeats(sent, back) {
		return "", false
	}
	var keysByText map[string]reflect.Value
	for key, element := range sent.Seq2() {
		found := back.MapIndex(key)
		if !found.IsValid() { // equal keys, such as times, need not be identical
			if keysByText == nil {
				keysByText = indexKeys(back)
			}
			found = c.findByText(key, back, keysByText)
		}
		if !found.IsValid() {
			return Key(key), true
		}
		if path, differs := c.values(addressable(element), addressable(found)); differs {
			return Key(key) + path, true
		}
	}
	return "", false
}

func (c *comparison) findByText(key, in reflect.Value, keysByText map[string]reflect.Value) reflect.Value {
	match, found := keysByText[keyText(key)]
	if !found {
		return reflect.Value{}
	}
	if _, differs := c.values(addressable(key), addressable(match)); differs {
		return reflect.Value{}
	}
	return in.MapIndex(match)
}

func indexKeys(m reflect.Value) map[string]reflect.Value {
	keys := make(map[string]reflect.Value, m.Len())
	for key := range m.Seq() {
		keys[keyText(key)] = key
	}
	return keys
}

func keyText(key reflect.Value) string {
	if marshaller, ok := reflect.TypeAssert[encoding.TextMarshaler](key); ok {
		text, _ := marshaller.MarshalText() // a key that fails matches no other
		return string(text)
	}
	return fmt.Sprint(key)
}

// Key returns the step of a path that leads to a map's element.
func Key(key reflect.Value) string { return fmt.Sprintf("[%.40q]", fmt.Sprint(key)) }

func sameTime(sent, back time.Time) bool {
	_, sentOffset := sent.Zone()
	_, backOffset := back.Zone()
	return sent.Equal(back) && sentOffset == backOffset
}

// asWritten returns raw JSON without the spaces and the choice of escapes, which the encoder does not keep.
func asWritten(raw json.RawMessage) []byte {
	if len(raw) == 0 {
		raw = nil
	}
	written, _ := json.Marshal(raw) // what is not JSON is equal to nothing that is
	return written
}

// saysEqual asks a type with several forms of one value, such as a decimal. A struct whose fields are all exported is
// not asked, since its Equal may compare only some of them.
func saysEqual(sent, back reflect.Value) bool {
	if sent.Kind() == reflect.Struct && structOf(sent.Type()).allExported {
		return false
	}
	if result := compareBy(sent.Addr().MethodByName("Equal"), back); result.Kind() == reflect.Bool {
		return result.Bool()
	}
	result := compareBy(sent.Addr().MethodByName("Cmp"), back)
	return result.Kind() == reflect.Int && result.Int() == 0
}

// compareBy returns the invalid value unless method takes other, or a pointer to it, and has one result.
func compareBy(method, other reflect.Value) reflect.Value {
	if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	for _, argument := range []reflect.Value{other, other.Addr()} {
		if method.Type().In(0) == argument.Type() {
			return method.Call([]reflect.Value{argument})[0]
		}
	}
	return reflect.Value{}
}
