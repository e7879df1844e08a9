// Package oracle says whether a value has read back equal. It shares no code with what it judges.
package oracle

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
)

// Diff returns the first place where got differs from want, or "". Equal is deeply equal, except that nil and empty
// are the same, a time is its instant and offset, fields tagged "-" don't count, a message is compared as protobuf
// and a RawMessage as JSON, an empty Number is 0, and an any holds what encoding/json would put there.
func Diff(want, got reflect.Value) string {
	if want.Kind() == reflect.Pointer && IsMessage(want.Type()) && want.IsNil() && !got.IsNil() {
		want = reflect.New(want.Type().Elem())
	}
	return diff("value", want, got)
}

// IsMessage reports whether t is a generated message or a pointer to one. A struct that embeds one is not.
func IsMessage(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Tag.Get("protogen") != ""
}

// Field returns a field of an addressable struct, which can be read and set even if it is unexported.
func Field(v reflect.Value, i int) reflect.Value {
	return reflect.NewAt(v.Field(i).Type(), v.Field(i).Addr().UnsafePointer()).Elem()
}

// Copy returns a shallow copy that is addressable.
func Copy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

func diff(path string, want, got reflect.Value) string {
	want, got = Copy(want), Copy(got)
	unless := func(same bool) string {
		if same {
			return ""
		}
		return fmt.Sprintf("%s is %#v, want %#v", path, got, want)
	}
	switch w := want.Addr().Interface().(type) {
	case *time.Time:
		g := got.Interface().(time.Time)
		_, wantOffset := w.Zone()
		_, gotOffset := g.Zone()
		return unless(w.Equal(g) && wantOffset == gotOffset)
	case *json.Number:
		return unless(cmp.Or(want.String(), "0") == cmp.Or(got.String(), "0"))
	case *json.RawMessage:
		return unless(reflect.DeepEqual(parse(*w), parse(got.Bytes())))
	case proto.Message:
		if IsMessage(want.Type()) {
			return unless(proto.Equal(w, got.Addr().Interface().(proto.Message)))
		}
	}
	found := ""
	switch want.Kind() {
	case reflect.Interface:
		return unless(reflect.DeepEqual(loosen(want.Interface()), got.Interface()))
	case reflect.Pointer:
		if want.IsNil() || got.IsNil() {
			return unless(want.IsNil() == got.IsNil())
		}
		return diff(path, want.Elem(), got.Elem())
	case reflect.Struct:
		for i := range want.NumField() {
			if f := want.Type().Field(i); f.Tag.Get("json") != "-" {
				found = cmp.Or(found, diff(path+"."+f.Name, Field(want, i), Field(got, i)))
			}
		}
	case reflect.Slice, reflect.Array:
		found = unless(want.Len() == got.Len())
		for i := 0; found == "" && i < want.Len(); i++ {
			found = diff(fmt.Sprintf("%s[%d]", path, i), want.Index(i), got.Index(i))
		}
	case reflect.Map:
		found = unless(want.Len() == got.Len())
		keys := got.MapKeys()
		for key, element := range want.Seq2() {
			i := slices.IndexFunc(keys, func(other reflect.Value) bool { return diff("", key, other) == "" })
			if i < 0 {
				return unless(false)
			}
			found = cmp.Or(found, diff(fmt.Sprintf("%s[%#v]", path, key), element, got.MapIndex(keys[i])))
		}
	default:
		return unless(reflect.DeepEqual(want.Interface(), got.Interface()))
	}
	return found
}

// parse returns the meaning of JSON, with exact numbers, or the bytes if they have none.
func parse(data []byte) (meaning any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&meaning)
	if err != nil && len(data) > 0 {
		return data
	}
	return meaning
}

// mustBeRefused equals nothing that is read back.
type mustBeRefused struct{}

// loosen returns what the content of an any must read back as.
func loosen(content any) any {
	switch content.(type) {
	case nil, bool, string, json.Number: // no Number that is tried would fit a float64
		return content
	case []byte, json.Marshaler, encoding.TextMarshaler:
		return mustBeRefused{}
	}
	switch v := reflect.ValueOf(content); {
	case v.CanFloat():
		return v.Float()
	case v.CanInt() && v.Int() >= -1<<53 && v.Int() <= 1<<53:
		return float64(v.Int())
	case v.CanUint() && v.Uint() <= 1<<53:
		return float64(v.Uint())
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		list := []any{}
		for _, element := range v.Seq2() {
			list = append(list, loosen(element.Interface()))
		}
		return list
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		object := map[string]any{}
		for key, element := range v.Seq2() {
			object[key.String()] = loosen(element.Interface())
		}
		return object
	}
	return mustBeRefused{}
}
