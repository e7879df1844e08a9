package codec

import (
	"bytes"
	"reflect"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
)

// Stored is a value that has fields which its type lacks. The zero Stored is one that has none.
type Stored struct {
	own   []byte // as the type writes it
	whole []byte // own, with those fields
}

// Size returns how many bytes it holds.
func (s Stored) Size() int { return len(s.own) + len(s.whole) }

// storedWith returns the value that was decoded, with those members of its input.
func (t *Type) storedWith(m *mismatch, kept []unknown, decoded any) (Stored, error) {
	own, err := marshalJSON(decoded)
	if err != nil {
		return Stored{}, err
	}
	g := graft{pending: map[*jsontree.Value]bool{}}
	for _, u := range kept {
		g.pending[u.member] = true
	}
	whole := jsontree.Parse(own)
	g.value(t.root, m.input, whole)
	for _, u := range kept {
		if g.pending[u.member] {
			return Stored{}, &FieldError{u.at.String(), "is set, and has no place in what this version of the type writes"}
		}
	}
	return Stored{own, whole.Append(nil, nil)}, nil
}

// graft moves members of some JSON to the same places in what its type writes.
type graft struct{ pending map[*jsontree.Value]bool }

func (g graft) value(n *layout.Node, from, to *jsontree.Value) {
	n = n.Target()
	if from.IsList() && to.IsList() && len(from.Parts) == len(to.Parts) {
		for i, element := range from.Parts {
			g.value(n.Element(), element, to.Parts[i])
		}
	}
	if !from.IsObject() || !to.IsObject() {
		return
	}
	for _, member := range from.Parts {
		name := member.Name
		if f := n.Field(name); f != nil {
			name = f.Name
		}
		switch {
		case g.pending[member]:
			delete(g.pending, member)
			to.Add(member)
		case to.Member(name) != nil:
			g.value(n.Member(name), member, to.Member(name))
		case isStructField(n, name): // which omitzero has left out
			empty := member.EmptyObject()
			g.value(n.Member(name), member, empty)
			if len(empty.Parts) > 0 {
				to.Add(empty)
			}
		}
	}
}

// isStructField reports whether a member is a struct within a struct, and so is there even if it is not written.
func isStructField(in *layout.Node, name string) bool {
	return in.Is(reflect.Struct) && in.Member(name).Is(reflect.Struct)
}

// Keep returns what to store for next, which is the encoding of a value that was decoded as last and has been changed:
// next with the fields that the type lacks. It fails if it cannot tell where one of them now belongs.
func (t *Type) Keep(last Stored, next []byte) ([]byte, Stored, error) {
	if last.whole == nil {
		return next, Stored{}, nil
	}
	before, after := jsontree.Parse(last.own), jsontree.Parse(next)
	m := merge{arrived: map[reflect.Type]map[string]bool{}}
	m.noteArrivals(t.root, before, after)
	m.value(t.root, new(path), jsontree.Parse(last.whole), before, after)
	if m.failed != nil {
		return nil, Stored{}, &FieldError{m.failed.String(), "has fields that another version of the type added, " +
			"and they cannot be kept through this change"}
	}
	data := after.Append(nil, nil)
	if len(data) == len(next) {
		return next, Stored{}, nil
	}
	return data, Stored{next, data}, nil
}

// merge carries unknown members over a change. They stay with a struct that stays in its place, and follow an element
// of a list that is unchanged. They go with a struct that is removed. But a struct has no identity, so if one with
// such members leaves its place while another of its type arrives somewhere, it may have moved, and the merge fails.
type merge struct {
	arrived map[reflect.Type]map[string]bool // the JSON of each struct that is not what was in its place
	failed  *path
}

func (m *merge) noteArrivals(n *layout.Node, before, after *jsontree.Value) {
	n = n.Target()
	if n == nil || n.Has&layout.Members == 0 || before != nil && bytes.Equal(before.Text, after.Text) {
		return
	}
	if after.IsList() {
		left := byText(before)
		for _, element := range after.Parts {
			if same := left[string(element.Text)]; len(same) > 0 {
				left[string(element.Text)] = same[1:]
			} else {
				m.noteArrivals(n.Elem, nil, element)
			}
		}
		return
	}
	if after.IsObject() && n.Is(reflect.Struct) {
		if m.arrived[n.Type] == nil {
			m.arrived[n.Type] = map[string]bool{}
		}
		m.arrived[n.Type][string(after.Text)] = true
	}
	for _, member := range after.Parts {
		m.noteArrivals(n.Member(member.Name), before.Member(member.Name), member)
	}
}

// byText groups the elements of a list, in order.
func byText(list *jsontree.Value) map[string][]*jsontree.Value {
	groups := map[string][]*jsontree.Value{}
	if list.IsList() {
		for _, element := range list.Parts {
			groups[string(element.Text)] = append(groups[string(element.Text)], element)
		}
	}
	return groups
}

// value adds to after the members that whole has and before lacks. after is nil if the place is gone, and before if
// it was not written.
func (m *merge) value(n *layout.Node, at *path, whole, before, after *jsontree.Value) {
	n = n.Target()
	switch {
	case before != nil && len(before.Text) == len(whole.Text): // it has no such member
	case before != nil && after != nil && bytes.Equal(before.Text, after.Text):
		after.Parts = whole.Parts
	case whole.IsList() && before.IsList():
		m.list(n, at, whole, before, after)
	case whole.IsObject():
		m.object(n, at, whole, before, after)
	}
}

func (m *merge) object(n *layout.Node, at *path, whole, before, after *jsontree.Value) {
	if !after.IsObject() {
		after = nil
	}
	if n.Is(reflect.Struct) && before != nil && m.arrived[n.Type][string(before.Text)] {
		m.failed = at // it has been moved or copied, and something else is in its place
	}
	for _, member := range whole.Parts {
		old, next := before.Member(member.Name), after.Member(member.Name)
		inner := at.toElement()
		if !n.Is(reflect.Map) {
			inner = at.toMember(member.Name)
		}
		switch {
		case old == nil && after == nil:
			if !n.Is(reflect.Struct) || len(m.arrived[n.Type]) > 0 {
				m.failed = at
			}
		case old == nil && next == nil:
			after.Add(member)
		case next == nil && after != nil && isStructField(n, member.Name):
			empty := member.EmptyObject()
			m.value(n.Member(member.Name), inner, member, old, empty)
			if len(empty.Parts) > 0 {
				after.Add(empty)
			}
		default:
			m.value(n.Member(member.Name), inner, member, old, next)
		}
	}
}

// list pairs equal elements in order.
func (m *merge) list(n *layout.Node, at *path, whole, before, after *jsontree.Value) {
	was, is := byText(before), byText(after)
	taken := map[string]int{}
	for i, old := range before.Parts {
		text := string(old.Text)
		var next *jsontree.Value
		switch {
		case len(is[text]) >= len(was[text]):
			next = is[text][taken[text]]
			taken[text]++
		case len(is[text]) > 0 && len(old.Text) != len(whole.Parts[i].Text):
			m.failed = at.toElement() // one of several that look alike has gone
		}
		m.value(n.Element(), at.toElement(), whole.Parts[i], old, next)
	}
}

// MayKeep reports whether data, which has that encoding, may have fields that Keep would have to carry over. It runs
// none of the type's own methods, and is quicker than decoding.
func (t *Type) MayKeep(encoding Encoding, data []byte) bool {
	return encoding == JSON && t.Encoding == JSON && t.root.Has&layout.Members != 0 && hasUndeclared(t.root, jsontree.Parse(data))
}

func hasUndeclared(n *layout.Node, v *jsontree.Value) bool {
	n = n.Target()
	if v == nil || n != nil && n.Has&layout.Members == 0 {
		return false
	}
	for _, part := range v.Parts {
		inner := n.Element()
		if v.IsObject() {
			inner = n.Member(part.Name)
		}
		if inner == nil && v.IsObject() || hasUndeclared(inner, part) {
			return true
		}
	}
	return false
}
