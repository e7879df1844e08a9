package entity

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/proto/storev1"
)

// value is a body or a reply: encoded or, for a volatile kind on one node, as it was given.
type value struct {
	given    any
	data     []byte
	encoding codec.Encoding // zero unless it is encoded
}

// pack returns v as a value. It is apart from encodeValue so that v stays on the stack unless it is encoded.
func pack[T any](c *codec.Codec[T], what string, v T, encode bool) (value, error) {
	if !encode {
		return value{given: v}, nil
	}
	return encodeValue(c, what, new(v))
}

func encodeValue[T any](c *codec.Codec[T], what string, v *T) (value, error) {
	data, err := c.Encode(v)
	if err != nil {
		return value{}, misfit(eventbus.ErrType, what, err)
	}
	if err = checkSize(what, data, v); err != nil {
		return value{}, err
	}
	return value{data: data, encoding: c.Encoding}, nil
}

// checkSize is given a pointer to what was encoded.
func checkSize(what string, data []byte, of any) error {
	switch of.(type) {
	case *storev1.Run, **storev1.RunStart, **storev1.Mail, **storev1.RunReport:
		return nil // each has one value of a workflow's, which has been checked, and little else
	}
	if len(data) > maxValue {
		return fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", eventbus.ErrTooLarge, what, len(data), maxValue)
	}
	return nil
}

func unpackBody[T any](c *codec.Codec[T], v *value, history codec.History) (T, error) {
	if v.encoding == 0 {
		return asGiven[T]("body", v)
	}
	decoded := new(T)
	if err := c.DecodeBody(v.encoding, v.data, decoded, history); err != nil {
		return *new(T), misfit(eventbus.ErrType, "body", err)
	}
	return *decoded, nil
}

func unpackReply[T any](c *codec.Codec[T], v *value) (T, error) {
	if v.encoding == 0 {
		return asGiven[T]("reply", v)
	}
	decoded := new(T)
	if err := c.DecodeMessage(v.encoding, v.data, decoded); err != nil {
		return *new(T), misfit(eventbus.ErrType, "reply", err)
	}
	return *decoded, nil
}

func asGiven[T any](what string, v *value) (T, error) {
	typed, ok := v.given.(T)
	if !ok && v.given != nil {
		return typed, fmt.Errorf("%w: the %s is %T, not %v", eventbus.ErrType, what, v.given, reflect.TypeFor[T]())
	}
	return typed, nil
}

// misfit returns the error for a value that the codec has refused, unless the fault was the store's.
func misfit(cause error, what string, err error) error {
	if errors.Is(err, shapes.ErrUnread) {
		return err
	}
	return fmt.Errorf("%w: the %s: %w", cause, what, err)
}
