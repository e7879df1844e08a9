package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/vertigo/vertigo/internal/codec/layout"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Each function here decodes into a pointer to a zero value of the type.

// unmarshalJSON is json.Unmarshal, but rounds no integer that goes into an interface.
func (t *Type) unmarshalJSON(data []byte, into any) error {
	if t.mayRound(data) {
		return t.unmarshalExactly(data, into)
	}
	return json.Unmarshal(data, into)
}

// decodeJSON decodes data, and returns what of it the type has no place for. That is nil if there is plainly nothing.
func (t *Type) decodeJSON(data []byte, into any, history History) (*mismatch, error) {
	if t.root.Has&(layout.Members|layout.Tolerant) == 0 {
		return nil, t.unmarshalJSON(data, into)
	}
	isStrict := !t.mayRound(data) && decodeStrictly(data, into)
	if isStrict && t.root.Has&layout.Tolerant == 0 && !t.mayBeMisread(data, history != nil) {
		return nil, nil
	}
	var failure error
	if !isStrict {
		reflect.ValueOf(into).Elem().SetZero()
		failure = t.unmarshalJSON(data, into)
	}
	return t.compare(data, into, failure, history)
}

func (t *Type) decodeMessageJSON(data []byte, into any) error {
	m, err := t.decodeJSON(data, into, nil)
	if m == nil {
		return err
	}
	for _, u := range m.unknown {
		switch {
		case !u.maySet():
		case u.lost != nil:
			return &FieldError{u.at.String(), fmt.Sprintf("cannot be read, since the field for it is %s", u.lost.Reason)}
		case m.missing != nil:
			return &FieldError{u.at.String(), fmt.Sprintf("is unknown, and %.200q is missing; one may have been renamed", m.missing)}
		}
	}
	return nil
}

func (t *Type) decodeBodyJSON(data []byte, into any, history History) error {
	m, err := t.decodeJSON(data, into, history)
	if m == nil {
		return err
	}
	return history.judge(func(shapes []*storev1.Shape) (bool, error) {
		set, sure := setOf(m.unknown, shapes)
		if len(set) > 0 {
			return sure, &FieldError{set[0].at.String(), fmt.Sprintf("is set, and %v has no such field", t.goType)}
		}
		return sure, nil
	})
}

func (t *Type) decodeStoredJSON(data []byte, into any, history History) (*Stored, error) {
	m, err := t.decodeJSON(data, into, history)
	if m == nil {
		return nil, err
	}
	var set []unknown
	err = history.judge(func(shapes []*storev1.Shape) (sure bool, _ error) {
		set, sure = setOf(m.unknown, shapes)
		additions := t.additions(shapes)
		for _, u := range set {
			if !additions.has(u.at) {
				return false, t.notAdded(u.at)
			}
		}
		return sure, nil
	})
	if err != nil || len(set) == 0 {
		return nil, err
	}
	return t.storedWith(m, set, into)
}

// FieldError says why a member of some JSON does not fit. Its Reason names Go's types only if it is for a stored value
// or an entity's body, so that a client may be shown the others.
type FieldError struct{ Path, Reason string }

func (e *FieldError) Error() string { return fmt.Sprintf("the field %.200q %s", e.Path, e.Reason) }

// maxPooled bounds the buffer that a pooled decoder keeps.
const maxPooled = 16 << 10

// strictDecoder is reused, since for a small value much of what decoding costs is allocating its state.
type strictDecoder struct {
	input   bytes.Reader
	decoder *json.Decoder
}

var strictDecoders = sync.Pool{New: func() any {
	d := new(strictDecoder)
	d.decoder = json.NewDecoder(&d.input)
	d.decoder.DisallowUnknownFields()
	return d
}}

// decodeStrictly reports whether data is one object or list, with no field that a struct lacks and no other fault.
func decodeStrictly(data []byte, into any) bool {
	data = bytes.TrimSpace(data)
	if len(data) == 0 || data[0] != '{' && data[0] != '[' {
		return false
	}
	d := strictDecoders.Get().(*strictDecoder)
	d.input.Reset(data)
	before := d.decoder.InputOffset()
	if d.decoder.Decode(into) != nil || d.decoder.InputOffset()-before != int64(len(data)) {
		return false // and d, which may hold some of data, is dropped, as it is by a panic
	}
	if len(data) <= maxPooled {
		d.input.Reset(nil)
		strictDecoders.Put(d)
	}
	return true
}
