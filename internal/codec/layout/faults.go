package layout

import (
	"fmt"
	"reflect"
	"slices"
)

// Faults lists the parts of a type that JSON cannot bring back unless they are zero, each with its path and the reason.
// A struct that occurs twice is reported under its first path.
func (n *Node) Faults() []string {
	w := faultWalk{seen: map[*Node]bool{}}
	w.node(n, n.Type.String())
	return w.faults
}

// IsOpaque reports whether the field is one of a protobuf message that only its methods can reach.
func (l Lost) IsOpaque() bool { return l.Reason == opaqueReason }

// HasOpaque reports whether a part of the type is a message of protobuf's opaque API.
func (n *Node) HasOpaque() bool {
	w := faultWalk{seen: map[*Node]bool{}}
	w.node(n, "")
	return w.opaque
}

type faultWalk struct {
	seen   map[*Node]bool
	faults []string
	opaque bool
}

func (w *faultWalk) add(path string, reason any) {
	w.faults = append(w.faults, fmt.Sprintf("%s (%v)", path, reason))
}

func (w *faultWalk) node(n *Node, path string) {
	if w.seen[n] {
		return
	}
	if n.Is(reflect.Struct) || n.Elem != nil {
		w.seen[n] = true
	}
	isCustom := n.Writes && n.Reads
	for _, lost := range n.Lost {
		if lost.Always || !isCustom {
			w.add(path+lost.Path, lost.Reason)
			w.opaque = w.opaque || lost.IsOpaque()
		}
	}
	if isCustom {
		return
	}
	before := len(w.faults)
	w.parts(n, path)
	if n.Writes && len(w.faults) == before {
		w.writeOnly(n, path)
	}
}

func (w *faultWalk) parts(n *Node, path string) {
	unsupported := []reflect.Kind{reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer}
	switch {
	case slices.Contains(unsupported, n.Type.Kind()), n.Is(reflect.Interface) && n.Type.NumMethod() > 0:
		w.add(path, n.Type)
	case n.Is(reflect.Map) && !isScalarKey(n.Type.Key()):
		w.key(n, path)
	}
	switch {
	case n.Elem != nil && n.Is(reflect.Pointer):
		w.node(n.Elem, path)
	case n.Elem != nil:
		w.node(n.Elem, path+"[]")
	}
	for _, f := range n.Fields {
		w.node(f.Node, path+f.Path)
	}
}

func (w *faultWalk) key(of *Node, path string) {
	key := of.Type.Key()
	switch {
	case !key.Implements(textMarshaler):
		w.add(path, of.Type)
	case !reflect.PointerTo(key).Implements(textUnmarshaler):
		w.add(path, fmt.Sprintf("%v has no UnmarshalText", key))
	}
}

func isScalarKey(t reflect.Type) bool {
	return t.Kind() == reflect.String || t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr
}

// writeOnly is for a type that writes itself and is read in the default way. That suits one that adds a field.
func (w *faultWalk) writeOnly(n *Node, path string) {
	switch {
	case !hasJSONMethod(n.Type) && !n.Is(reflect.String):
		w.add(path, fmt.Sprintf("%v has no UnmarshalText", n.Type))
	case hasJSONMethod(n.Type):
		if field, lost := n.losesSample(); lost {
			w.add(path+field, fmt.Sprintf("%v has MarshalJSON, and no UnmarshalJSON to read what that writes", n.Type))
		}
	}
}
