package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/vertigo/vertigo/internal/codec/equal"
	"github.com/vertigo/vertigo/internal/codec/layout"
)

// maxDepth is how deeply the decoders of JSON and protobuf let a value nest. The encoders have no such limit.
// Each level takes at least two bytes.
const maxDepth = 10_000

func marshalJSON(value any) ([]byte, error) { return json.Marshal(value) }

// encodeJSON encodes value, which is v or points to it. back points to the copy that it was compared with, if any.
func (t *Type) encodeJSON(value any, v reflect.Value) (data []byte, back any, err error) {
	if data, err = marshalJSON(value); err != nil {
		return nil, nil, t.explain(err, v)
	}
	if t.root.Has&layout.Unbounded != 0 && len(data) > 2*maxDepth && !json.Valid(data) {
		return nil, nil, fmt.Errorf("%v is nested to a depth over %d, and could not be read back", t.goType, maxDepth)
	}
	w := inspection{readsBack: true, strings: hasReplacement(data)}
	if found := w.value(t.root, v); found != nil {
		return nil, nil, found.in(t.goType)
	}
	if !w.doubt {
		return data, nil, nil
	}
	copied := reflect.New(t.goType)
	if err = t.unmarshalJSON(data, copied.Interface()); err != nil {
		return nil, nil, t.locate(fmt.Errorf("could not be read back: %w", err), v)
	}
	if path, differs := equal.Difference(v, copied.Elem()); differs {
		return nil, nil, fmt.Errorf("%v%s would not read back as it is; mend its marshallers, or tag `json:\"-\"` a field that need not", t.goType, path)
	}
	return data, copied.Interface(), nil
}

// hasReplacement reports whether data has U+FFFD, which the encoder writes, escaped or not, for invalid UTF-8.
func hasReplacement(data []byte) bool {
	return bytes.Contains(data, []byte(`\ufffd`)) || bytes.Contains(data, []byte("\ufffd"))
}

// explain adds the field's name to an error of the encoder's, which has none.
func (t *Type) explain(err error, v reflect.Value) error {
	return t.locate(fmt.Errorf("cannot be encoded: %w", err), v)
}

// locate returns err with the path of the first part of v that fails alone, or that leads into a cycle.
func (t *Type) locate(err error, v reflect.Value) error {
	w := inspection{locates: true}
	path := ""
	if found := w.value(t.root, v); found != nil {
		path = found.path
	}
	return fmt.Errorf("%v%.200s %w", t.goType, path, err)
}

// maxLocateDepth ends the search in a value that the encoder has not finished, and which so may have a cycle.
const maxLocateDepth = 1000

// inspection walks the parts of a value that are at risk. The encoder has just walked them, so there is no cycle.
type inspection struct {
	readsBack bool // Go will decode it
	strings   bool // a string may have been altered, so all parts are at risk
	locates   bool // the encoder or the decoder has failed, and the walk only looks for where
	depth     int  // if it locates
	doubt     bool // a part was met that only decoding can vouch for
}

// fault is a part of a value that would not come back.
type fault struct{ path, reason string }

func (f *fault) in(t reflect.Type) error { return fmt.Errorf("%v%s %s", t, f.path, f.reason) }

func (f *fault) under(step string) *fault {
	f.path = step + f.path
	return f
}

func (w *inspection) value(n *layout.Node, v reflect.Value) *fault {
	if w.locates {
		return w.locate(n, v)
	}
	if n.Has&layout.Risk == 0 && !w.strings {
		return nil
	}
	if found := w.check(n, v); found != nil || n.Writes {
		return found
	}
	return w.parts(n, v)
}

func (w *inspection) locate(n *layout.Node, v reflect.Value) *fault {
	w.depth++
	defer func() { w.depth-- }()
	switch {
	case w.depth > maxLocateDepth || failsAlone(n, v):
		return new(fault)
	case n.Writes:
		return nil
	}
	return w.parts(n, v)
}

// check looks at v itself, and not at its parts.
func (w *inspection) check(n *layout.Node, v reflect.Value) *fault {
	if n.Type == layout.Time {
		return checkTime(v)
	}
	isEmpty := (n.Is(reflect.Pointer) || n.Is(reflect.Map)) && v.IsNil() && !n.Writes && !n.Reads
	w.doubt = w.doubt || n.Doubtful && !isEmpty
	for _, lost := range n.Lost {
		if n.Writes && !lost.Always {
			continue
		}
		field, err := v.FieldByIndexErr(lost.Index)
		if err == nil && (lost.IsOpaque() || !field.IsZero()) {
			return &fault{lost.Path, "would be lost (" + lost.Reason + "); export or change it, or tag it `json:\"-\"`"}
		}
	}
	if w.strings && !isValidText(n, v) {
		return &fault{reason: "is not valid UTF-8, so JSON would alter it; use a []byte"}
	}
	return nil
}

func checkTime(v reflect.Value) *fault {
	if !v.CanInterface() {
		return nil // it is embedded under an unexported name, where the encoder cannot reach it either
	}
	at, _ := reflect.TypeAssert[time.Time](v)
	if _, offset := at.Zone(); offset%60 != 0 {
		return &fault{reason: "has a zone whose offset has seconds, which JSON would drop, and so move the instant; use UTC"}
	}
	return nil
}

func isValidText(n *layout.Node, v reflect.Value) bool {
	if !n.Writes {
		return !n.Is(reflect.String) || utf8.ValidString(v.String())
	}
	if v.CanAddr() {
		v = v.Addr()
	}
	if !v.CanInterface() || v.Type().Implements(reflect.TypeFor[json.Marshaler]()) {
		return true
	}
	marshaller, ok := reflect.TypeAssert[encoding.TextMarshaler](v)
	if !ok {
		return true
	}
	text, _ := marshaller.MarshalText() // it has just succeeded
	return utf8.Valid(text)
}

func (w *inspection) parts(n *layout.Node, v reflect.Value) *fault {
	switch {
	case n.Is(reflect.Struct):
		return w.fields(n, v)
	case n.Is(reflect.Interface) && !v.IsNil():
		return w.held(n, v.Elem())
	case n.Elem == nil:
		return nil
	case n.Is(reflect.Pointer):
		if v.IsNil() {
			return nil
		}
		return w.value(n.Elem, v.Elem())
	case n.Elem.Has&layout.Risk == 0 && !w.strings && !w.locates:
		return nil
	case n.Is(reflect.Map):
		return w.entries(n, v)
	}
	for i := range v.Len() {
		if found := w.value(n.Elem, v.Index(i)); found != nil {
			return found.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func (w *inspection) fields(n *layout.Node, v reflect.Value) *fault {
	for _, f := range n.Fields {
		field, err := v.FieldByIndexErr(f.Index)
		if err != nil {
			continue // it is in an embedded pointer that is nil
		}
		if found := w.value(f.Node, field); found != nil {
			return found.under(f.Path)
		}
	}
	return nil
}

func (w *inspection) entries(n *layout.Node, v reflect.Value) *fault {
	for key, element := range v.Seq2() {
		var found *fault
		if w.strings {
			found = w.check(layout.InInterface(key.Type()), key)
		}
		if found == nil {
			found = w.value(n.Elem, element)
		}
		if found != nil {
			return found.under(equal.Key(key))
		}
	}
	return nil
}

// held looks at what an interface holds. The decoder can give it only JSON's own types.
func (w *inspection) held(in *layout.Node, v reflect.Value) *fault {
	n := layout.InInterface(v.Type())
	if !w.readsBack {
		return w.value(n, v)
	}
	if in.Type.NumMethod() > 0 {
		return &fault{reason: fmt.Sprintf("holds a %v, and nothing can be read back into a %v", n.Type, in.Type)}
	}
	return w.generic(n, v)
}

// generic looks at a value that will be decoded with no type to guide that.
func (w *inspection) generic(n *layout.Node, v reflect.Value) *fault {
	switch {
	case n.Is(reflect.Interface) && v.IsNil():
		return nil
	case n.Is(reflect.Interface):
		return w.generic(layout.InInterface(v.Elem().Type()), v.Elem())
	case !equal.IsGeneric(n):
		return &fault{reason: fmt.Sprintf("is a %v in an any, which keeps only nil, booleans, numbers, strings, "+
			"and lists and maps of those; give it a field of its own type", n.Type)}
	case !equal.FitsFloat(v):
		return &fault{reason: fmt.Sprintf("is %v in an any, which reads back as a float64, and so rounded; "+
			"give it a type of its own, or use a string", v)}
	case n.Is(reflect.Map):
		for key, element := range v.Seq2() {
			found := w.generic(layout.InInterface(reflect.TypeFor[string]()), key)
			if found == nil {
				found = w.generic(n.Elem, element)
			}
			if found != nil {
				return found.under(equal.Key(key))
			}
		}
	case n.Elem != nil:
		for i := range v.Len() {
			if found := w.generic(n.Elem, v.Index(i)); found != nil {
				return found.under(fmt.Sprintf("[%d]", i))
			}
		}
	}
	return w.check(n, v)
}

// failsAlone reports whether v itself, and not one of its parts, is what cannot be encoded or read back.
func failsAlone(n *layout.Node, v reflect.Value) (fails bool) {
	defer func() { fails = recover() != nil || fails }()
	switch {
	case !v.CanInterface():
		return false
	case n.Writes || n.Reads:
		if v.CanAddr() {
			v = v.Addr()
		}
		data, err := json.Marshal(v.Interface())
		return err != nil || json.Unmarshal(data, reflect.New(n.Type).Interface()) != nil
	case v.CanFloat():
		return math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)
	case n.Is(reflect.Map):
		keys := reflect.MakeMap(reflect.MapOf(n.Type.Key(), reflect.TypeFor[bool]()))
		for key := range v.Seq() {
			keys.SetMapIndex(key, reflect.ValueOf(true))
		}
		data, err := json.Marshal(keys.Interface())
		return err != nil || json.Unmarshal(data, reflect.New(keys.Type()).Interface()) != nil
	case n.Is(reflect.Struct) || n.Is(reflect.Interface) || n.Elem != nil:
		return false
	}
	_, err := json.Marshal(v.Interface())
	return err != nil
}
