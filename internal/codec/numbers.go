package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/vertigo/vertigo/internal/codec/layout"
)

// Encode refuses an integer in an interface that a float64 would round, but a client or an earlier release may have
// written one. It is decoded as a json.Number, which is written back as it is.

// exactDigits is how many digits an integer may have and surely fit a float64.
const exactDigits = 15

func (t *Type) mayRound(data []byte) bool {
	if t.root.Has&layout.Interface == 0 {
		return false
	}
	digits := 0
	for _, c := range data {
		digits++
		if c < '0' || c > '9' {
			digits = 0
		}
		if digits > exactDigits {
			return true
		}
	}
	return false
}

func (t *Type) unmarshalExactly(data []byte, into any) error {
	if !json.Valid(data) {
		return json.Unmarshal(data, into) // which says why
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	return restoreFloats(t.root, reflect.ValueOf(into).Elem())
}

// restoreFloats undoes UseNumber for each number in v that a float64 holds.
func restoreFloats(n *layout.Node, v reflect.Value) error {
	if n.Has&layout.Interface == 0 || n.Reads {
		return nil
	}
	switch v.Kind() {
	case reflect.Interface:
		if v.IsNil() || !v.CanSet() {
			return nil
		}
		restored, err := withFloats(v.Interface())
		if err == nil {
			v.Set(reflect.ValueOf(restored))
		}
		return err
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return restoreFloats(n.Elem, v.Elem())
	case reflect.Struct:
		return restoreInFields(n, v)
	case reflect.Map:
		return restoreInMap(n, v)
	}
	for i := range v.Len() {
		if err := restoreFloats(n.Elem, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func restoreInFields(n *layout.Node, v reflect.Value) error {
	for _, f := range n.Fields {
		field, inNilPointer := v.FieldByIndexErr(f.Index)
		if inNilPointer != nil {
			continue
		}
		if err := restoreFloats(f.Node, field); err != nil {
			return err
		}
	}
	return nil
}

func restoreInMap(n *layout.Node, v reflect.Value) error {
	settable := reflect.New(n.Elem.Type).Elem()
	for key, element := range v.Seq2() {
		settable.Set(element)
		if err := restoreFloats(n.Elem, settable); err != nil {
			return err
		}
		v.SetMapIndex(key, settable)
	}
	return nil
}

// withFloats is restoreFloats for JSON's own types. It changes lists and maps in place.
func withFloats(value any) (_ any, err error) {
	switch v := value.(type) {
	case json.Number:
		return floatUnlessRounded(v)
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = withFloats(v[i])
		}
	case map[string]any:
		for key, element := range v {
			if v[key], err = withFloats(element); err != nil {
				break
			}
		}
	}
	return value, err
}

// floatUnlessRounded returns a float64, unless the number is an integer whose digits that would not write again.
func floatUnlessRounded(number json.Number) (any, error) {
	text := number.String()
	float, _ := number.Float64() // one that is too large is infinite
	isInteger := !strings.ContainsAny(text, ".eE")
	switch {
	case isInteger && strconv.FormatFloat(float, 'f', -1, 64) != text:
		return number, nil
	case math.IsInf(float, 0):
		return nil, fmt.Errorf("the number %.40s is too large for a float64", text)
	}
	return float, nil
}
