package codec

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The decoder ignores case, which suits a client's "title" and a field that was renamed from Id to ID. But Id may also be
// a twin: a field that another version has beside ID. A twin is hidden from the decoder, and is unknown like any other.

// variant is a member whose name differs only in case from one of the type's.
type variant struct {
	at     *path
	member *jsontree.Value
	of     string // the type's name
	isTwin bool   // its object has that name too
}

// noteVariants finds those of one object.
func (m *mismatch) noteVariants(n *layout.Node, at *path, input, own *jsontree.Value) {
	names := ownNames{n: n, own: own}
	var alone map[string]string // by the type's name, its variant
	for _, member := range input.Parts {
		of := names.spell(member.Name, input)
		if of == member.Name || m.twins[member] {
			continue
		}
		v := variant{at.toMember(member.Name), member, of, input.Member(of) != nil}
		m.variants = append(m.variants, v)
		if v.isTwin {
			continue
		}
		other, ok := alone[of]
		if ok && other != member.Name {
			m.err = &FieldError{v.at.String(), fmt.Sprintf("differs only in case from %.200q, and either may be meant for %q", other, of)}
		}
		if alone == nil {
			alone = map[string]string{}
		}
		alone[of] = member.Name
	}
}

// ownNames are those that a type has for the members of one object.
type ownNames struct {
	n      *layout.Node
	own    *jsontree.Value   // what the type writes there, or nil
	folded map[string]string // the names that its own marshaller writes, by foldCase; made when first needed
}

// spell returns the type's name for a member of input, or name itself if it has none.
func (o *ownNames) spell(name string, input *jsontree.Value) string {
	_, isWritten := o.n.Zeros()[name]
	if isWritten {
		return name
	}
	f := o.n.Field(name)
	if o.own.Member(name) != nil {
		// A type that collects the members that it has no field for may have let this one overwrite the field too.
		if f != nil && input.Member(f.Name) != nil && !holds(o.own, input.Member(f.Name)) {
			return f.Name
		}
		return name
	}
	if o.n == nil || o.n.Writes {
		written, ok := o.written()[foldCase(name)]
		if ok {
			return written
		}
	}
	if f != nil {
		return f.Name
	}
	return name
}

func (o *ownNames) written() map[string]string {
	if o.folded != nil {
		return o.folded
	}
	o.folded = map[string]string{}
	for name := range o.n.Zeros() {
		o.folded[foldCase(name)] = name
	}
	if o.own.IsObject() {
		for _, member := range o.own.Parts {
			o.folded[foldCase(member.Name)] = member.Name
		}
	}
	return o.folded
}

func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// twinsAmong returns the variants that are twins, or nil. Only the shapes show one whose object omits the type's name.
func twinsAmong(variants []variant, history History) (twins map[*jsontree.Value]bool, err error) {
	if len(variants) == 0 {
		return nil, nil
	}
	err = history.judge(func(shapes []*storev1.Shape) (sure bool, _ error) {
		twins = nil
		sure = true
		byPath := map[*path]usage{}
		for _, v := range variants {
			if !v.isTwin {
				u, looked := byPath[v.at]
				if !looked {
					u = usageOf(v, shapes)
					byPath[v.at] = u
				}
				sure = sure && (u.beside || u.instead)
				if !u.beside || !u.omitted {
					continue
				}
				if u.instead || !u.omittedBeside {
					return false, &FieldError{v.at.String(), fmt.Sprintf("may be %q in another case, or a field that another version "+
						"of the type has beside it; run the version that has both", v.of)}
				}
			}
			if twins == nil {
				twins = map[*jsontree.Value]bool{}
			}
			twins[v.member] = true
		}
		return sure, nil
	})
	return twins, err
}

// usage is what the versions of a type have done with a variant's name. Each is true if it is of some version.
type usage struct {
	beside, instead bool // it is beside the type's name, or in place of it
	omitted         bool // the type's name is not always written
	omittedBeside   bool // one version has it beside the type's name, and does not always write that
}

func usageOf(v variant, shapes []*storev1.Shape) (u usage) {
	for _, shape := range shapes {
		p := partAt(shape, v.at.parent)
		field := fieldNamed(p, v.of)
		hasVariant := fieldNamed(p, v.member.Name) != nil
		omits := field != nil && len(field.GetZero()) == 0
		u.beside = u.beside || hasVariant && field != nil
		u.instead = u.instead || hasVariant && field == nil
		u.omitted = u.omitted || omits
		u.omittedBeside = u.omittedBeside || omits && hasVariant
	}
	return u
}

// decodeWithout decodes the input again, without its twins, and compares that.
func (t *Type) decodeWithout(twins map[*jsontree.Value]bool, input *jsontree.Value, into any) (*mismatch, error) {
	reflect.ValueOf(into).Elem().SetZero()
	err := t.unmarshalJSON(input.Append(nil, func(member *jsontree.Value) bool { return twins[member] }), into)
	if err != nil {
		return nil, err
	}
	m := &mismatch{input: input, twins: twins}
	m.value(t.root, new(path), input, jsontree.Parse(t.written(into)))
	return m, nil
}

// addOmitted adds a struct that omitzero has left out, if it has been given members to keep. A twin among them gets
// its field written too, as the struct would write it, so that it is not taken for that field.
func addOmitted(to *jsontree.Value, n *layout.Node, omitted *jsontree.Value) {
	if len(omitted.Parts) == 0 {
		return
	}
	for _, member := range omitted.Parts {
		f := n.Field(member.Name)
		if f != nil && omitted.Member(f.Name) == nil && n.Zeros()[f.Name] != "" {
			omitted.Add(jsontree.NewMember(f.Name, n.Zeros()[f.Name]))
		}
	}
	to.Add(omitted)
}
