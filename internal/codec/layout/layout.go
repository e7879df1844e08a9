// Package layout describes what encoding/json does with a type: which fields it carries under which names, which it
// drops, and where the type's own methods take over.
package layout

import (
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Node is a type in one position. The nodes of a recursive type form a cycle. They never change.
type Node struct {
	Type reflect.Type
	// Elem is that of a pointer, a map or a list. It is nil for bytes, which are written as a string.
	Elem *Node
	// Fields are those of a struct that are carried, with the fields of embedded structs among them.
	Fields []*Field
	// Lost are those of a struct that are not.
	Lost []Lost
	// Writes and Reads say that the type's own method does that. Fields and Elem are then only a guide.
	Writes, Reads bool
	// Doubtful says that only decoding a value shows whether it comes back equal.
	Doubtful bool
	// Has are the traits of the node and of all that it leads to.
	Has Traits

	wrapped *Node // the one field that a struct which writes itself may only wrap, or nil
	zeros   atomic.Pointer[map[string]string]
}

// Field is one that JSON carries.
type Field struct {
	// Name is the one in JSON, and Path the one in Go, such as ".Base.ID".
	Name, Path string
	Index      []int
	Node       *Node
}

// Lost is a field that JSON leaves out, though no tag says so.
type Lost struct {
	Path, Reason string
	Index        []int
	// Always says that the field is lost even though the type writes itself.
	Always bool
}

// Traits say which work the values of a type need.
type Traits uint8

// The traits.
const (
	// Risk is a part of which some values do not come back equal, strings aside.
	Risk Traits = 1 << iota
	// Members is a part that may be written as an object whose members are fields.
	Members
	// Interface is a part whose type is known only from its value.
	Interface
	// Custom is a part that writes or reads itself, and may have members.
	Custom
	// Tolerant is a part that may ignore some of its input, even if the decoder is told to refuse unknown fields.
	Tolerant
	// Unbounded is a part whose values may nest to any depth.
	Unbounded
	// ByAddress is a part that writes itself only through a pointer.
	ByAddress
)

// The types that are known by name.
var (
	Time       = reflect.TypeFor[time.Time]()
	RawMessage = reflect.TypeFor[json.RawMessage]()
	Number     = reflect.TypeFor[json.Number]()
)

// position is a type, and whether the encoder can take its address there.
type position struct {
	reflect.Type
	addressable bool
}

var roots sync.Map // from position to *Node

// Of returns the layout of a type that is encoded through a pointer.
func Of(t reflect.Type) *Node { return root(position{t, true}) }

// InInterface returns the layout of a type that an interface holds.
func InInterface(t reflect.Type) *Node { return root(position{t, false}) }

func root(p position) *Node {
	if known, ok := roots.Load(p); ok {
		return known.(*Node)
	}
	b := builder{nodes: map[position]*Node{}, open: map[*Node]bool{}}
	n := b.node(p)
	b.spreadTraits()
	known, _ := roots.LoadOrStore(p, n)
	return known.(*Node)
}

// Is reports whether n is of that kind. A nil n is of none.
func (n *Node) Is(kind reflect.Kind) bool { return n != nil && n.Type.Kind() == kind }

// Target returns what n leads to through pointers, and through a wrapper that is written as its content, such as an
// optional value. It returns nil for a nil n.
func (n *Node) Target() *Node {
	n = n.pointee()
	if n != nil && n.wrapped != nil && n.isWrapper() {
		return n.wrapped.pointee()
	}
	return n
}

func (n *Node) pointee() *Node {
	for n.Is(reflect.Pointer) {
		n = n.Elem
	}
	return n
}

// Element returns Elem, or nil for a nil n.
func (n *Node) Element() *Node {
	if n == nil {
		return nil
	}
	return n.Elem
}

// Field returns the field that the decoder fills from a member of that name, or nil. n may be nil.
func (n *Node) Field(name string) *Field {
	if n == nil {
		return nil
	}
	var folded *Field
	for _, f := range n.Fields {
		if f.Name == name {
			return f
		}
		if folded == nil && strings.EqualFold(f.Name, name) {
			folded = f
		}
	}
	return folded
}

// Member returns the node of an object's member: a map's element or a struct's field. It is nil if there is none.
func (n *Node) Member(name string) *Node {
	if n.Is(reflect.Map) {
		return n.Elem
	}
	if f := n.Field(name); f != nil {
		return f.Node
	}
	return nil
}

type builder struct {
	nodes map[position]*Node
	open  map[*Node]bool // that are being built
}

func (b *builder) node(p position) *Node {
	if n := b.nodes[p]; n != nil {
		if b.open[n] {
			n.Has |= Unbounded
		}
		return n
	}
	n := &Node{Type: p.Type}
	b.nodes[p] = n
	b.open[n] = true
	defer delete(b.open, n)
	n.findMethods(p.addressable)
	b.parts(n, p)
	n.findTraits()
	return n
}

func (b *builder) parts(n *Node, p position) {
	switch p.Kind() {
	case reflect.Pointer:
		if !pointsToItself(p.Type) {
			n.Elem = b.node(position{p.Elem(), true})
		}
		n.Doubtful = mayBeNull(p.Elem()) // and then the pointer comes back nil
	case reflect.Slice:
		if p.Elem().Kind() != reflect.Uint8 || writesItself(reflect.PointerTo(p.Elem())) {
			n.Elem = b.node(position{p.Elem(), true})
		}
	case reflect.Array:
		n.Elem = b.node(position{p.Elem(), p.addressable})
	case reflect.Map:
		n.Elem = b.node(position{p.Elem(), false})
		n.Doubtful = n.Doubtful || hasTextMethod(p.Key())
	case reflect.Struct:
		if p.Type != Time {
			b.fields(n, p)
		}
	default:
	}
}

// pointsToItself is true of a type such as "type P *P", which leads to no value.
func pointsToItself(t reflect.Type) bool {
	seen := map[reflect.Type]bool{}
	for t.Kind() == reflect.Pointer && !seen[t] {
		seen[t] = true
		t = t.Elem()
	}
	return seen[t]
}

func mayBeNull(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface
}

func (n *Node) findTraits() {
	if n.Type == Time {
		n.Has |= Risk
		return
	}
	n.Doubtful = n.Doubtful || n.Writes || n.Reads || n.Type == Number || IsMessage(n.Type)
	if n.Doubtful || len(n.Lost) > 0 {
		n.Has |= Risk
	}
	switch n.Type.Kind() {
	case reflect.Interface:
		n.Has |= Risk | Interface | Unbounded
	case reflect.Struct:
		if len(n.Fields) > 0 || !n.Reads {
			n.Has |= Members
		}
	case reflect.Array:
		if !n.Reads {
			n.Has |= Tolerant // the decoder drops the elements that do not fit
		}
	default:
	}
	isComposite := n.Is(reflect.Struct) || n.Elem != nil
	if isComposite && (n.Writes || n.Reads) && hasJSONMethod(n.Type) {
		n.Has |= Members | Custom
		if n.Reads {
			n.Has |= Tolerant
		}
	}
}

// spreadTraits gives each node the traits of its parts. It repeats, since a recursive type is a part of itself.
func (b *builder) spreadTraits() {
	for changed := true; changed; {
		changed = false
		for _, n := range b.nodes {
			if n.Writes && n.Reads {
				continue // whatever its parts do, its own methods do in their place
			}
			before := n.Has
			if n.Elem != nil {
				n.Has |= n.Elem.Has
			}
			for _, f := range n.Fields {
				n.Has |= f.Node.Has
			}
			changed = changed || n.Has != before
		}
	}
}
