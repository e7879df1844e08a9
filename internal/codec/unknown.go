package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/codec/equal"
	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
)

// maxTrials bounds the decodings that find out which members a type's own unmarshaller reads.
const maxTrials = 32

// path is a place in a type: the same for all the elements of a list or a map. Equal paths of one root are identical.
type path struct {
	parent   *path // nil for the root
	name     string
	element  *path
	children map[string]*path
}

func (p *path) toMember(name string) *path {
	if p.children[name] == nil {
		if p.children == nil {
			p.children = map[string]*path{}
		}
		p.children[name] = &path{parent: p, name: name}
	}
	return p.children[name]
}

func (p *path) toElement() *path {
	if p.element == nil {
		p.element = &path{parent: p}
	}
	return p.element
}

func (p *path) isElement() bool { return p.parent != nil && p.parent.element == p }

func (p *path) String() string {
	var steps []string
	for ; p.parent != nil; p = p.parent {
		if p.isElement() {
			steps = append(steps, "[]")
		} else {
			steps = append(steps, "."+p.name)
		}
	}
	slices.Reverse(steps)
	return strings.Join(steps, "")
}

// unknown is a member of some JSON that the type has no field for.
type unknown struct {
	at     *path
	member *jsontree.Value
	lost   *layout.Lost // the field that is meant for it, but that JSON cannot fill
	// missing are the fields of its struct that are always written, and that its object lacks.
	missing []*layout.Field
}

// mismatch is how some JSON differs from what its type would write.
type mismatch struct {
	input    *jsontree.Value
	twins    map[*jsontree.Value]bool // that were hidden from the decoder
	variants []variant
	unknown  []unknown
	missing  *path // of a member that the type always writes, or nil
	err      error
}

// compare finds the members of data that were not decoded into the value. It returns nil if there are none. If some
// are twins it decodes the value again, which may also mend the decoder's failure.
func (t *Type) compare(data []byte, decoded any, failure error, history History) (*mismatch, error) {
	var own []byte
	if failure == nil {
		own = t.written(decoded)
		if bytes.Equal(own, data) {
			return nil, nil
		}
	}
	m := &mismatch{input: jsontree.Parse(data)}
	if m.input == nil {
		return nil, failure
	}
	m.value(t.root, new(path), m.input, jsontree.Parse(own))
	twins, err := twinsAmong(m.variants, history)
	if err != nil {
		return nil, err
	}
	if twins != nil {
		m, failure = t.decodeWithout(twins, m.input, decoded)
	}
	if failure != nil {
		return nil, failure
	}
	if m.err == nil && t.root.Has&layout.Custom != 0 {
		m.unknown = t.withoutConsumed(m, decoded)
	}
	if m.err != nil || len(m.unknown) == 0 {
		return nil, m.err
	}
	return m, nil
}

// written returns a value's JSON if that may show members that its type has no field for, and else nil.
func (t *Type) written(decoded any) []byte {
	if t.root.Has&layout.Custom == 0 {
		return nil
	}
	own, _ := marshalJSON(decoded) // without it, the fields alone are the guide
	return own
}

// value compares a part of the input with its node and with what the type writes there, either of which may be nil.
func (m *mismatch) value(n *layout.Node, at *path, input, own *jsontree.Value) {
	n = n.Target()
	switch {
	case n.Is(reflect.Interface), n != nil && n.Has&(layout.Members|layout.Tolerant) == 0:
	case own != nil && own.Text == input.Text:
	case input.IsList():
		m.list(n, at, input, own)
	case input.IsObject() && n.Is(reflect.Map):
		for _, member := range input.Parts {
			m.value(n.Elem, at.toElement(), member, own.Member(member.Name))
		}
	case input.IsObject():
		m.object(n, at, input, own)
	}
}

func (m *mismatch) list(n *layout.Node, at *path, input, own *jsontree.Value) {
	for i, element := range input.Parts {
		if n.Is(reflect.Array) && !n.Reads && i >= n.Type.Len() && !element.LooksZero() {
			m.err = &FieldError{at.String(), fmt.Sprintf("has %d elements, and there is room for %d", len(input.Parts), n.Type.Len())}
			return
		}
		m.value(n.Element(), at.toElement(), element, own.Element(i))
	}
}

func (m *mismatch) object(n *layout.Node, at *path, input, own *jsontree.Value) {
	zeros := n.Zeros()
	present := map[string]bool{}
	var extra []*jsontree.Value
	m.noteVariants(n, at, input, own)
	for _, member := range input.Parts {
		if m.twins[member] {
			extra = append(extra, member)
			continue
		}
		name := member.Name
		var inner *layout.Node
		if f := n.Field(name); f != nil {
			name, inner = f.Name, f.Node
		}
		present[name] = true
		if _, isWritten := zeros[name]; inner != nil || isWritten || own.Member(name) != nil {
			m.value(inner, at.toMember(name), member, own.Member(name))
		} else {
			extra = append(extra, member)
		}
	}
	var missing []*layout.Field
	for name := range zeros {
		if present[name] {
			continue
		}
		if m.missing == nil || name < m.missing.name {
			m.missing = at.toMember(name)
		}
		if len(extra) > 0 && n.Field(name) != nil {
			missing = append(missing, n.Field(name))
		}
	}
	for _, member := range extra {
		m.unknown = append(m.unknown, unknown{at.toMember(member.Name), member, lostField(n, member.Name), missing})
	}
}

// maySet reports whether the member is not zero, or would not be in one of the missing fields, as 0 is not in a *int.
func (u unknown) maySet() bool {
	if !u.member.LooksZero() {
		return true
	}
	return u.member.Text != "null" && slices.ContainsFunc(u.missing, func(f *layout.Field) bool {
		switch {
		case f.Node.Is(reflect.Pointer), f.Node.Is(reflect.Interface), f.Node.Type == layout.RawMessage:
			return json.Unmarshal([]byte(u.member.Text), reflect.New(f.Node.Type).Interface()) == nil
		case f.Node.Is(reflect.Map), f.Node.Is(reflect.Struct):
			v := reflect.New(f.Node.Type)
			return len(u.member.Parts) > 0 && json.Unmarshal([]byte(u.member.Text), v.Interface()) == nil && !v.Elem().IsZero()
		}
		return false
	})
}

func lostField(n *layout.Node, name string) *layout.Lost {
	if n == nil || n.Reads {
		return nil
	}
	for i, lost := range n.Lost {
		if lost.IsOpaque() || strings.EqualFold(lost.Path[strings.LastIndex(lost.Path, ".")+1:], name) {
			return &n.Lost[i]
		}
	}
	return nil
}

// withoutConsumed returns the unknown members but those that the type's own unmarshaller reads, as it may a field's
// old name. Only one thing shows that it does: without the member, the value is different.
func (t *Type) withoutConsumed(m *mismatch, decoded any) []unknown {
	isIgnored := func(members []unknown) bool {
		omitted := map[*jsontree.Value]bool{}
		for _, u := range members {
			omitted[u.member] = true
		}
		trial := reflect.New(t.goType)
		rest := m.input.Append(nil, func(member *jsontree.Value) bool { return omitted[member] || m.twins[member] })
		if t.unmarshalJSON(rest, trial.Interface()) != nil {
			return false
		}
		return !t.differs(reflect.ValueOf(decoded), trial)
	}
	if len(m.unknown) == 0 || isIgnored(m.unknown) {
		return m.unknown
	}
	var paths []*path
	byPath := map[*path][]unknown{}
	for _, u := range m.unknown {
		if byPath[u.at] == nil {
			paths = append(paths, u.at)
		}
		byPath[u.at] = append(byPath[u.at], u)
	}
	var ignored []unknown
	for i, at := range paths {
		if i >= maxTrials || isIgnored(byPath[at]) {
			ignored = append(ignored, byPath[at]...)
		}
	}
	return ignored
}

// differs compares two decodings. If only what a type keeps to itself differs, as when it holds on to its input, it
// goes by what they write, since that alone would be stored.
func (t *Type) differs(a, b reflect.Value) bool {
	textA, errA := marshalJSON(a.Interface())
	textB, errB := marshalJSON(b.Interface())
	if errA == nil && errB == nil && len(t.faults()) == 0 {
		return !bytes.Equal(textA, textB)
	}
	_, differs := equal.Difference(a.Elem(), b.Elem())
	return differs
}
