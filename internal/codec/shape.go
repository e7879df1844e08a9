package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
	"github.com/vertigo/vertigo/proto/storev1"
)

// History returns the shapes that a type has had in all versions of a program. Unless fresh is set, the newest may be
// missing. A nil History knows none.
type History func(fresh bool) ([]*storev1.Shape, error)

// judge asks decide about the shapes that are at hand, and again about fresh ones unless it is sure and content.
func (h History) judge(decide func([]*storev1.Shape) (sure bool, refusal error)) error {
	if h == nil {
		_, refusal := decide(nil)
		return refusal
	}
	var refusal error
	for _, fresh := range []bool{false, true} {
		shapes, err := h(fresh)
		if err != nil {
			return err
		}
		var sure bool
		if sure, refusal = decide(shapes); sure && refusal == nil {
			break
		}
	}
	return refusal
}

// setOf returns the members that are not zero. It is sure of that if some shape has each, and so tells its zero.
func setOf(members []unknown, shapes []*storev1.Shape) (set []unknown, sure bool) {
	sure = true
	declared := map[*path][]*storev1.Shape_Field{}
	for _, u := range members {
		if _, looked := declared[u.at]; !looked {
			declared[u.at] = declarations(shapes, u.at)
		}
		isZero := slices.ContainsFunc(declared[u.at], func(field *storev1.Shape_Field) bool { return isZeroOf(field, u.member) })
		if len(declared[u.at]) == 0 {
			sure = false
			isZero = u.member.LooksZero()
		}
		if !isZero {
			set = append(set, u)
		}
	}
	return set, sure
}

// declarations returns the field at that path in each shape that has it.
func declarations(shapes []*storev1.Shape, at *path) (found []*storev1.Shape_Field) {
	for _, shape := range shapes {
		if field := fieldNamed(partAt(shape, at.parent), at.name); field != nil {
			found = append(found, field)
		}
	}
	return found
}

// isZeroOf counts an empty list or map as zero, as Encode does.
func isZeroOf(field *storev1.Shape_Field, v *jsontree.Value) bool {
	return field.GetCollection() && isEmpty(v) || v.Text == "null" || v.Text == string(field.GetZero())
}

// isEmpty is for a list or a map. Bytes are written as a string.
func isEmpty(v *jsontree.Value) bool {
	return len(v.Parts) == 0 && (v.IsList() || v.IsObject()) || v.Text == `""`
}

// part returns nil for a place that the shape lacks.
func part(shape *storev1.Shape, place uint32) *storev1.Shape_Part {
	if place == 0 || int(place) > len(shape.GetParts()) {
		return nil
	}
	return shape.GetParts()[place-1]
}

func partAt(shape *storev1.Shape, at *path) *storev1.Shape_Part {
	if at.parent == nil {
		return part(shape, 1)
	}
	outer := partAt(shape, at.parent)
	if at.isElement() {
		return part(shape, outer.GetElement())
	}
	return part(shape, fieldNamed(outer, at.name).GetPart())
}

func fieldNamed(p *storev1.Shape_Part, name string) *storev1.Shape_Field {
	for _, field := range p.GetFields() {
		if field.GetName() == name {
			return field
		}
	}
	return nil
}

// additions are the shapes that have all of a type's fields. So any other field of theirs was added, and not renamed.
type additions struct {
	shapes []*storev1.Shape
	known  map[*path]bool
}

func (t *Type) additions(shapes []*storev1.Shape) additions {
	a := additions{known: map[*path]bool{}}
	for _, shape := range shapes {
		c := coverage{t.Shape(), shape, map[[2]uint32]bool{}}
		if c.covers(1, 1) {
			a.shapes = append(a.shapes, shape)
		}
	}
	return a
}

func (a additions) has(at *path) bool {
	if !a.known[at] {
		a.known[at] = len(declarations(a.shapes, at)) > 0
	}
	return a.known[at]
}

func (t *Type) notAdded(at *path) error {
	return &FieldError{at.String(), fmt.Sprintf("is set, and %v lacks it; it may have been renamed, "+
		"since no version of the type has had it beside all of this one's fields", t.goType)}
}

// coverage finds whether one shape has all the fields of another.
type coverage struct {
	own, other *storev1.Shape
	seen       map[[2]uint32]bool
}

func (c coverage) covers(ownPlace, otherPlace uint32) bool {
	own, other := part(c.own, ownPlace), part(c.other, otherPlace)
	if own == nil || c.seen[[2]uint32{ownPlace, otherPlace}] {
		return true
	}
	c.seen[[2]uint32{ownPlace, otherPlace}] = true
	for _, field := range own.GetFields() {
		match := fieldNamed(other, field.GetName())
		if match == nil || !c.covers(field.GetPart(), match.GetPart()) {
			return false
		}
	}
	return c.covers(own.GetElement(), other.GetElement())
}

// shapeBuilder gives each part, which a K identifies, one place.
type shapeBuilder[K comparable] struct {
	shape  storev1.Shape
	places map[K]uint32
}

// place returns that of the key's part, which fill completes the first time.
func (b *shapeBuilder[K]) place(key K, fill func(*storev1.Shape_Part)) uint32 {
	if b.places[key] == 0 {
		p := new(storev1.Shape_Part)
		b.shape.Parts = append(b.shape.Parts, p)
		b.places[key] = uint32(len(b.shape.Parts))
		fill(p)
	}
	return b.places[key]
}

func shapeOfJSON(root *layout.Node) *storev1.Shape {
	b := &shapeBuilder[*layout.Node]{places: map[*layout.Node]uint32{}}
	if addNode(b, root) == 0 {
		return nil
	}
	return &b.shape
}

func addNode(b *shapeBuilder[*layout.Node], n *layout.Node) uint32 {
	n = n.Target()
	if n == nil || n.Has&layout.Members == 0 {
		return 0
	}
	return b.place(n, func(p *storev1.Shape_Part) {
		p.Element = addNode(b, n.Elem)
		zeros := n.Defaults()
		for _, f := range n.Fields {
			field := &storev1.Shape_Field{Name: f.Name, Zero: []byte(zeros[f.Name]), Collection: isCollection(f.Node)}
			if n.Writes && len(field.GetZero()) == 0 {
				field.Zero = respeltZero(n, f, zeros)
			}
			field.Part = addNode(b, f.Node)
			p.Fields = append(p.Fields, field)
		}
		for _, name := range slices.Sorted(maps.Keys(zeros)) { // those that the type's own marshaller adds
			if fieldNamed(p, name) == nil {
				p.Fields = append(p.Fields, &storev1.Shape_Field{Name: name, Zero: []byte(zeros[name])})
			}
		}
	})
}

// respeltZero returns the zero of a field that the type's own marshaller writes in another case, or nil. Without one, the
// shape would show a field that may be omitted, and its twin.
func respeltZero(n *layout.Node, f *layout.Field, zeros map[string]string) []byte {
	for _, name := range slices.Sorted(maps.Keys(zeros)) {
		if n.Field(name) == f {
			return []byte(zeros[name])
		}
	}
	return nil
}

func isCollection(n *layout.Node) bool {
	return (n.Is(reflect.Slice) || n.Is(reflect.Map)) && n.Type != layout.RawMessage
}

func shapeOfMessage(root protoreflect.MessageDescriptor) *storev1.Shape {
	b := &shapeBuilder[protoreflect.FullName]{places: map[protoreflect.FullName]uint32{}}
	addMessage(b, root)
	return &b.shape
}

// addMessage gives a repeated field no part of its own, and a map that of its entry, as the wire does.
func addMessage(b *shapeBuilder[protoreflect.FullName], message protoreflect.MessageDescriptor) uint32 {
	if message == nil {
		return 0
	}
	return b.place(message.FullName(), func(p *storev1.Shape_Part) {
		for i := range message.Fields().Len() {
			f := message.Fields().Get(i)
			p.Fields = append(p.Fields, &storev1.Shape_Field{Name: numberName(f.Number()), Part: addMessage(b, f.Message())})
		}
	})
}

func numberName(number protoreflect.FieldNumber) string { return strconv.Itoa(int(number)) }
