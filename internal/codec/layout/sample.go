package layout

import (
	"encoding/json"
	"maps"
	"reflect"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
)

// What reflection does not show of a type is learnt here, by encoding a value of it.

// Zeros returns the members that are written for a struct's zero value, with their JSON. So these are the members
// that the type always writes. The caller must not change the map. n may be nil.
func (n *Node) Zeros() map[string]string {
	if !n.Is(reflect.Struct) {
		return nil
	}
	if known := n.zeros.Load(); known != nil {
		return *known
	}
	zeros := map[string]string{}
	zero := jsontree.Parse(tryMarshal(reflect.New(n.Type)))
	if zero.IsObject() {
		for _, member := range zero.Parts {
			zeros[member.Name] = member.Text
		}
	} else if zero == nil { // one field's marshaller refuses its zero
		for _, f := range n.Fields {
			if text := tryMarshal(reflect.New(f.Node.Type)); text != nil {
				zeros[f.Name] = string(text)
			}
		}
	}
	n.zeros.Store(&zeros)
	return zeros
}

// Defaults is Zeros, but with what each member reads as if it is absent, which the type's own unmarshaller may set.
func (n *Node) Defaults() map[string]string {
	defaults := maps.Clone(n.Zeros())
	if !n.Is(reflect.Struct) || !n.Reads {
		return defaults
	}
	v := reflect.New(n.Type)
	if !tryUnmarshal([]byte("{}"), v) {
		return defaults
	}
	if written := jsontree.Parse(tryMarshal(v)); written.IsObject() {
		for _, member := range written.Parts {
			defaults[member.Name] = member.Text
		}
	}
	return defaults
}

// isWrapper reports whether the struct writes no object of its own around what it wraps.
func (n *Node) isWrapper() bool {
	content := n.wrapped.pointee()
	if content == nil || content == n || content.Has&Members == 0 {
		return false
	}
	own := n.Zeros()
	return len(own) == 0 || maps.Equal(own, content.Zeros())
}

// losesSample reports whether a simple value cannot be read back, or has a field that comes back as zero.
func (n *Node) losesSample() (field string, lost bool) {
	sample := reflect.New(n.Type)
	setScalar(sample.Elem())
	var set []*Field
	for _, f := range n.Fields {
		v, err := sample.Elem().FieldByIndexErr(f.Index)
		if err == nil && !f.Node.Writes && !f.Node.Reads && setScalar(v) {
			set = append(set, f)
		}
	}
	data := tryMarshal(sample)
	if data == nil {
		return "", false // the marshaller has rules of its own, which real values may meet
	}
	back := reflect.New(n.Type)
	if !tryUnmarshal(data, back) {
		return "", true
	}
	for _, f := range set {
		if back.Elem().FieldByIndex(f.Index).IsZero() {
			return f.Path, true
		}
	}
	return "", false
}

func setScalar(v reflect.Value) bool {
	switch {
	case !v.CanSet():
		return false
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(1)
	case v.Kind() == reflect.String:
		v.SetString("1")
	default:
		return false
	}
	return true
}

// tryMarshal returns nil if a marshaller fails or panics.
func tryMarshal(pointer reflect.Value) []byte {
	defer func() { _ = recover() }()
	data, _ := json.Marshal(pointer.Interface())
	return data
}

func tryUnmarshal(data []byte, pointer reflect.Value) (ok bool) {
	defer func() { _ = recover() }()
	return json.Unmarshal(data, pointer.Interface()) == nil
}
