package codec

import (
	"reflect"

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
			empty := jsontree.NewMember(name, "{}")
			g.value(n.Member(name), member, empty)
			addOmitted(to, n.Member(name), empty)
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
		return nil, nil, &FieldError{m.failed.String(), "was added by another version of the type, and cannot be kept " +
			"through this change; run the version that has it"}
	}
	data := after.Append(nil, nil)
	if len(data) == len(next) {
		return next, nil, nil
	}
	return data, &Stored{next, data}, nil
}

// merge carries unknown members over a change. They stay with a struct that stays in its place, follow an element of a
// list that is unchanged, and go with a struct that is removed. It fails if a struct that has some may have moved, or
// if an element that has some may have been edited.
type merge struct {
	arrivals arrivals
	failed   *path // of an added field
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
		m.failed = firstAdded(n, at, whole, before)
	}
	for _, member := range whole.Parts {
		old, next := before.Member(member.Name), after.Member(member.Name)
		inner := toPart(n, at, member)
		switch {
		case old == nil && after == nil:
			if !n.Is(reflect.Struct) || m.arrivals[n.Type] != nil {
				m.failed = firstAdded(n, at, whole, before)
			}
		case old == nil && next == nil:
			after.Add(member)
		case next == nil && after != nil && isStructField(n, member.Name):
			empty := jsontree.NewMember(member.Name, "{}")
			m.value(n.Member(member.Name), inner, member, old, empty)
			addOmitted(after, n.Member(member.Name), empty)
		default:
			m.value(n.Member(member.Name), inner, member, old, next)
		}
	}
}

func (m *merge) list(n *layout.Node, at *path, whole, before, after *jsontree.Value) {
	var elements []*jsontree.Value
	if after.IsList() {
		elements = after.Parts
	}
	p := newPairing(before.Parts, elements)
	n, at = n.Element(), at.toElement()
	for i, place := range p.places(whole.Parts) {
		switch {
		case len(before.Parts[i].Text) == len(whole.Parts[i].Text): // it has no such member
		case place == unsure:
			m.failed = firstAdded(n, at, whole.Parts[i], before.Parts[i])
			return
		case place != gone:
			m.value(n, at, whole.Parts[i], before.Parts[i], elements[place])
		default:
			m.value(n, at, whole.Parts[i], before.Parts[i], nil)
		}
	}
}

func toPart(n *layout.Node, at *path, member *jsontree.Value) *path {
	if n.Is(reflect.Map) {
		return at.toElement()
	}
	return at.toMember(member.Name)
}

// firstAdded returns the path of a member that whole has and before, which may be nil, lacks.
func firstAdded(n *layout.Node, at *path, whole, before *jsontree.Value) *path {
	n = n.Target()
	for i, part := range whole.Parts {
		old := before.Element(i)
		if whole.IsObject() {
			old = before.Member(part.Name)
		}
		switch {
		case old != nil && len(old.Text) == len(part.Text):
		case whole.IsList():
			return firstAdded(n.Element(), at.toElement(), part, old)
		case old != nil || isStructField(n, part.Name) && n.Field(part.Name).Name == part.Name:
			return firstAdded(n.Member(part.Name), toPart(n, at, part), part, old)
		default:
			return toPart(n, at, part)
		}
	}
	return at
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
		f := n.Field(part.Name)
		mayBeTwin := f != nil && f.Name != part.Name
		if mayBeTwin || inner == nil && v.IsObject() || hasUndeclared(inner, part) {
			return true
		}
	}
	return false
}
