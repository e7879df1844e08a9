package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strconv"
	"strings"
)

// plan is what to decode into one type, or why nothing can be. Every instance asks, so it is made once.
type plan struct {
	json []byte
	err  error
}

// Decode is json.Unmarshal, with errors that give the file and line. It notes which keys have been read.
func (f *File) Decode(into any) error {
	pointer := reflect.ValueOf(into)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return &json.InvalidUnmarshalError{Type: reflect.TypeOf(into)}
	}
	p := f.planFor(pointer.Type())
	if p.err != nil {
		return f.refuse(pointer.Type(), p.err)
	}
	if err := json.Unmarshal(p.json, into); err != nil {
		return f.refuse(pointer.Type(), f.locate(err, pointer.Type()))
	}
	return nil
}

func (f *File) planFor(into reflect.Type) plan {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, known := f.plans[into]
	if known {
		return p
	}
	asInteger := map[*value]bool{}
	w := walker{
		onMember: func(at *path, _ reflect.Type) { at.member.read = true },
		onLeaf: func(t target) {
			t.value.markRead()
			if takesInteger(t) {
				asInteger[t.value] = true
			} else if p.err == nil {
				p.err = f.checkRounding(t)
			}
		},
	}
	w.walk(target{value: f.root, into: into})
	p.json = f.json
	if len(asInteger) > 0 {
		p.json = f.root.appendJSON(nil, asInteger)
	}
	f.plans[into] = p
	return p
}

// takesInteger reports whether the value is decoded in its form as an integer.
func takesInteger(t target) bool {
	if t.value.octal {
		return t.into == reflect.TypeFor[fs.FileMode]() // nobody means 0644 in base 10
	}
	return t.value.integer != "" && isInteger(t.into) && !decodesItself(t.into)
}

func isInteger(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr }

// checkRounding refuses an integer that would become another in a float, as it does in an interface.
func (f *File) checkRounding(t target) error {
	bits := 64
	switch kind := t.into.Kind(); {
	case decodesItself(t.into), kind != reflect.Float32 && kind != reflect.Float64 && kind != reflect.Interface:
		return nil
	case kind == reflect.Float32:
		bits = 32
	}
	for i, m := range t.value.members {
		if err := f.checkRounding(target{value: m.value, path: &path{t.path, m, i}, into: t.into}); err != nil {
			return err
		}
	}
	literal := t.value.literal
	if literal == "" || strings.Trim(literal, "-0123456789") != "" {
		return nil
	}
	rounded, _ := strconv.ParseFloat(literal, bits) // out of range it is infinite, and so differs
	if literal == strconv.FormatFloat(rounded, 'f', -1, bits) || literal == strconv.FormatFloat(rounded, 'f', 0, bits) {
		return nil
	}
	return f.errorAt(t.value.line, t.path,
		fmt.Errorf("%.100s would be rounded in a float%d: decode it into an integer type, or put it in quotes", literal, bits))
}

// locate finds the value that caused an error, by decoding each alone. The error's own offset will not do: a type's
// own decoder gives none, or one within its value.
func (f *File) locate(cause error, into reflect.Type) (located error) {
	w := walker{
		onMember: func(at *path, container reflect.Type) {
			if located == nil && container.Kind() == reflect.Map &&
				failsWith(cause, "{"+at.member.literal+":0}", reflect.MapOf(container.Key(), reflect.TypeFor[int]())) {
				located = f.errorAt(at.member.line, at, cause)
			}
		},
		onLeaf: func(t target) {
			if located != nil {
				return
			}
			text, typ := string(t.value.appendJSON(nil, map[*value]bool{t.value: takesInteger(t)})), t.into
			if t.quoted {
				text, typ = `{"V":`+text+"}", reflect.StructOf([]reflect.StructField{{Name: "V", Type: typ, Tag: `json:",string"`}})
			}
			if failsWith(cause, text, typ) {
				located = f.errorAt(t.value.line, t.path, fmt.Errorf("%w%s", cause, advice(t)))
			}
		},
	}
	w.walk(target{value: f.root, into: into})
	if located == nil {
		return fmt.Errorf("%s: %w", f.path, cause)
	}
	return located
}

func failsWith(cause error, text string, into reflect.Type) bool {
	defer func() { _ = recover() }() // a type's own decoder may need the defaults that its caller had set
	err := json.Unmarshal([]byte(text), reflect.New(into).Interface())
	got, _ := errors.AsType[*json.UnmarshalTypeError](err)
	if want, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok && got != nil { // their texts name different fields
		return got.Value == want.Value && got.Type == want.Type
	}
	return err != nil && err.Error() == cause.Error()
}

func advice(t target) string {
	switch kind := t.into.Kind(); {
	case t.value.kind != scalar || t.quoted || decodesItself(t.into):
	case t.value.octal && (isInteger(t.into) || kind == reflect.Float32 || kind == reflect.Float64):
		return "; a leading zero is ambiguous: drop it, or write 0o for octal"
	case kind == reflect.String:
		return "; put it in quotes"
	case kind == reflect.Bool:
		return "; write true or false"
	}
	return ""
}

func (f *File) errorAt(line int, at *path, err error) error {
	if at == nil {
		return fmt.Errorf("%s: line %d: %w", f.path, line, err)
	}
	return fmt.Errorf("%s: line %d: %q: %w", f.path, line, at, err)
}
