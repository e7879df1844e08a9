package equal

import (
	"cmp"
	"math/big"
	"reflect"
	"strconv"

	"github.com/vertigo/vertigo/internal/codec/layout"
)

// maxExact is the largest integer up to which a float64 holds them all.
const maxExact = 1 << 53

// held compares what two interfaces hold. The decoder gives an interface only JSON's own types, so a number, a
// string, a list or a map is equal to one of those that has the same content.
func (c *comparison) held(sent, back reflect.Value) (string, bool) {
	if sent.Kind() == reflect.Interface {
		sent = sent.Elem()
	}
	if back.Kind() == reflect.Interface {
		back = back.Elem()
	}
	if !sent.IsValid() || !back.IsValid() {
		return "", !isNull(sent) || !isNull(back)
	}
	if sent.Type() == back.Type() {
		return c.values(addressable(sent), addressable(back))
	}
	if !IsGeneric(layout.InInterface(sent.Type())) {
		return "", true
	}
	switch {
	case back.Kind() == reflect.Float64:
		return "", !isNumber(sent, back.Float())
	case back.Kind() == reflect.Slice && (sent.Kind() == reflect.Slice || sent.Kind() == reflect.Array):
		return c.lists(sent, back, c.held)
	case back.Kind() != sent.Kind():
		return "", true
	case back.Kind() == reflect.Map:
		return c.genericMaps(sent, back)
	}
	return "", !sent.Convert(back.Type()).Equal(back)
}

// IsGeneric reports whether n is of a sort that JSON has: a boolean, a number, a string, a list or a map by strings.
func IsGeneric(n *layout.Node) bool {
	switch kind := n.Type.Kind(); {
	case n.Writes:
		return false
	case kind == reflect.Slice || kind == reflect.Array:
		return n.Elem != nil
	case kind == reflect.Map:
		return n.Type.Key().Kind() == reflect.String
	default:
		return kind == reflect.String || kind >= reflect.Bool && kind <= reflect.Float64
	}
}

func isNull(v reflect.Value) bool {
	return !v.IsValid() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.IsNil()
}

func (c *comparison) genericMaps(sent, back reflect.Value) (string, bool) {
	if sent.Len() != back.Len() || back.Type().Key().Kind() != reflect.String {
		return "", true
	}
	for key, element := range sent.Seq2() {
		found := back.MapIndex(key.Convert(back.Type().Key()))
		if !found.IsValid() {
			return Key(key), true
		}
		if path, differs := c.held(element, found); differs {
			return Key(key) + path, true
		}
	}
	return "", false
}

// FitsFloat is false for an integer that is too large for a float64 to tell from its neighbours.
func FitsFloat(v reflect.Value) bool {
	switch {
	case v.CanInt():
		return -maxExact <= v.Int() && v.Int() <= maxExact
	case v.CanUint():
		return v.Uint() <= maxExact
	}
	return true
}

func isNumber(sent reflect.Value, back float64) bool {
	switch {
	case sent.Type() == layout.Number:
		return sameNumber(sent.String(), strconv.FormatFloat(back, 'g', -1, 64))
	case sent.Kind() == reflect.Float32:
		return float32(sent.Float()) == float32(back)
	case sent.CanInt() || sent.CanUint() || sent.CanFloat():
		return FitsFloat(sent) && sent.Convert(reflect.TypeFor[float64]()).Float() == back
	}
	return false
}

// sameNumber compares two numbers' texts. The empty one is written as 0.
func sameNumber(a, b string) bool {
	if a == b {
		return true
	}
	x, isX := new(big.Rat).SetString(cmp.Or(a, "0"))
	y, isY := new(big.Rat).SetString(cmp.Or(b, "0"))
	return isX && isY && x.Cmp(y) == 0
}
