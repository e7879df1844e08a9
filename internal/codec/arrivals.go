package codec

import (
	"reflect"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
)

// arrivals are, by type, the structs that a change has added or altered. A struct has no identity in JSON, so only
// its content turning up among these shows that it has moved.
type arrivals map[reflect.Type]*arrived

type arrived struct {
	whole map[string]bool // the JSON of each
	// The members of the structs that are new, and those that are new in the others.
	added, altered map[member]bool
}

type member struct{ name, text string }

// note compares a value with the one that was in its place, which is nil if there was none.
func (a arrivals) note(n *layout.Node, before, after *jsontree.Value) {
	n = n.Target()
	if n == nil || n.Has&layout.Members == 0 || before != nil && before.Text == after.Text {
		return
	}
	if after.IsList() {
		left := byText(before)
		for _, element := range after.Parts {
			if same := left[element.Text]; len(same) > 0 {
				left[element.Text] = same[1:]
			} else {
				a.note(n.Elem, nil, element)
			}
		}
		return
	}
	if after.IsObject() && n.Is(reflect.Struct) {
		a.noteStruct(n.Type, before, after)
	}
	for _, part := range after.Parts {
		a.note(n.Member(part.Name), before.Member(part.Name), part)
	}
}

func (a arrivals) noteStruct(t reflect.Type, before, after *jsontree.Value) {
	if a[t] == nil {
		a[t] = &arrived{whole: map[string]bool{}, added: map[member]bool{}, altered: map[member]bool{}}
	}
	a[t].whole[after.Text] = true
	for _, part := range after.Parts {
		switch {
		case !before.IsObject():
			a[t].added[member{part.Name, part.Text}] = true
		case !holds(before, part):
			a[t].altered[member{part.Name, part.Text}] = true
		}
	}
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

func holds(object, member *jsontree.Value) bool {
	own := object.Member(member.Name)
	return own != nil && own.Text == member.Text
}

// took reports whether the struct that was before, and has after in its place now, may be among the arrivals: if one
// is equal to it, if a new one has a value that it has lost, or if altered ones have more of its values than it has.
func (a arrivals) took(n *layout.Node, before, after *jsontree.Value) bool {
	others := a[n.Type]
	if others == nil {
		return false
	}
	stayed, left := 0, 0
	for _, part := range before.Parts {
		switch lost := (member{part.Name, part.Text}); {
		case part.Text == n.Zeros()[part.Name]:
		case holds(after, part):
			stayed++
		case others.added[lost]:
			return true
		case others.altered[lost]:
			left++
		}
	}
	return others.whole[before.Text] || left > stayed
}
