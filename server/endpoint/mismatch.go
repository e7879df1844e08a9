package endpoint

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"strings"
)

// refuseJSON speaks of JSON's types, since the names of Go's mean nothing to a client.
func refuseJSON(err error) error {
	mismatch, _ := errors.AsType[*json.UnmarshalTypeError](err)
	if mismatch == nil || mismatch.Type == nil {
		return refuse(http.StatusBadRequest, "the body cannot be read: %.300v", err)
	}
	where := "the body"
	if mismatch.Field != "" {
		where = fmt.Sprintf("the field %.200q", mismatch.Field)
	}
	// The value may be an element, which the error does not tell from its array or map.
	return refuse(http.StatusBadRequest, "%s has %.100s where %s is expected", where, describeFound(mismatch.Value), describeExpected(mismatch))
}

// describeFound is given the Value of a json.UnmarshalTypeError, such as "array" or "number -5".
func describeFound(value string) string {
	switch value {
	case "string", "number":
		return "a " + value
	case "array", "object":
		return "an " + value
	case "bool":
		return "a boolean"
	}
	return strings.TrimPrefix(value, "number ")
}

// describeExpected gives a number's range only if the value is a number already.
func describeExpected(mismatch *json.UnmarshalTypeError) string {
	t := mismatch.Type
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	zero, kind, isNumber := reflect.Zero(t), t.Kind(), strings.HasPrefix(mismatch.Value, "number")
	switch {
	case t == reflect.TypeFor[json.Number]():
		return "a number"
	case kind == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case zero.CanInt() && isNumber:
		most := int64(math.MaxInt64) >> (64 - t.Bits())
		return fmt.Sprintf("an integer from %d to %d", -most-1, most)
	case zero.CanUint() && isNumber:
		return fmt.Sprintf("an integer from 0 to %d", uint64(math.MaxUint64)>>(64-t.Bits()))
	case zero.CanInt() || zero.CanUint():
		return "an integer"
	case zero.CanFloat() && isNumber:
		return fmt.Sprintf("a number that fits %d bits", t.Bits())
	case zero.CanFloat():
		return "a number"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "a string in base64"
	case kind == reflect.Slice || kind == reflect.Array:
		return "an array"
	}
	return "an object"
}
