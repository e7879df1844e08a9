package codec

import (
	"reflect"
	"slices"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
)

// Stored is a value that has fields which its type lacks. A nil *Stored is one that has none.
type Stored struct {
	own   []byte // as the type writes it
	whole []byte // own, with those fields
}

// storedWith returns the value that was decoded, with those members of its input.
func (t *Type) storedWith(m *mismatch, kept []unknown, decoded any) (*Stored, error) {
	own, err := marshalJSON(decoded)
	if err != nil {
		return nil, err
	}
	g := graft{pending: map[*jsontree.Value]bool{}}
	for _, u := range kept {
		g.pending[u.member] = true
	}
	whole := jsontree.Parse(own)
	g.value(t.root, m.input, whole)
	for _, u := range kept {
		if g.pending[u.member] {
			return nil, &FieldError{u.at.String(), "is set, and has no place in what this version of the type writes"}
		}
	}
	return &Stored{own, whole.Append(nil, nil)}, nil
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
	return in.Is(reflect.Struct) && in.Member(name).Is(reflect.Struct) && !in.Member(name).Writes
}

// Keep returns what to store for next, which is the encoding of a value that was decoded as last and has been changed:
// next with the fields that the type lacks. It fails if it cannot tell where one of them now belongs.
func (t *Type) Keep(last *Stored, next []byte) ([]byte, *Stored, error) {
	if last == nil {
		return next, nil, nil
	}
	before, after := jsontree.Parse(last.own), jsontree.Parse(next)
	m := merge{arrivals: arrivals{}}
	m.arrivals.note(t.root, before, after)
	m.value(t.root, new(path), jsontree.Parse(last.whole), before, after)
	if m.failed != nil {
		return nil, nil, &FieldError{m.failed.String(), "has fields that another version of the type added, " +
			"and they cannot be kept through this change"}
	}
	data := after.Append(nil, nil)
	if len(data) == len(next) {
		return next, nil, nil
	}
	return data, &Stored{next, data}, nil
}

// merge carries unknown members over a change. They stay with a struct that stays in its place, follow an element of a
// list that is unchanged, and go with a struct that is removed. It fails if a struct that has some may have moved.
type merge struct {
	arrivals arrivals
	failed   *path
}

// byText groups the elements of a list, in order.
func byText(list *jsontree.Value) map[string][]*jsontree.Value {
	groups := map[string][]*jsontree.Value{}
	if list.IsList() {
		for _, element := range list.Parts {
			groups[element.Text] = append(groups[element.Text], element)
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
	case before != nil && after != nil && before.Text == after.Text:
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
	if n.Is(reflect.Struct) && before != nil && m.arrivals.took(n, before, after) {
		m.failed = at
	}
	for _, member := range whole.Parts {
		old, next := before.Member(member.Name), after.Member(member.Name)
		inner := at.toElement()
		if !n.Is(reflect.Map) {
			inner = at.toMember(member.Name)
		}
		switch {
		case old == nil && after == nil:
			if !n.Is(reflect.Struct) || m.arrivals[n.Type] != nil {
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
	isAppended := after.IsList() && len(after.Parts) >= len(before.Parts) &&
		slices.EqualFunc(before.Parts, after.Parts[:len(before.Parts)], func(a, b *jsontree.Value) bool { return a.Text == b.Text })
	for i, old := range before.Parts {
		text := old.Text
		var next *jsontree.Value
		switch {
		case len(is[text]) == len(was[text]), isAppended:
			next = is[text][taken[text]]
			taken[text]++
		case len(is[text]) > 0 && len(old.Text) != len(whole.Parts[i].Text):
			m.failed = at.toElement() // one of several that look alike has come or gone
		}
		m.value(n.Element(), at.toElement(), whole.Parts[i], old, next)
	}
}

// MayKeep reports whether data, which has that encoding, may have fields that Keep would have to carry over. It is
// quicker than decoding and, once Shape has been called, runs none of the type's own methods.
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
