package config

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// target is a value of the file, and the type that encoding/json decodes it into.
type target struct {
	value  *value
	path   *path
	into   reflect.Type
	quoted bool // the field has the option "string"
}

// walker goes through a file as encoding/json does.
type walker struct {
	// onMember is told of each member that has a place in its object or array.
	onMember func(at *path, container reflect.Type)
	// onLeaf is told of what is decoded in one piece: a scalar, a value of the wrong shape, or one that goes into an
	// interface or a type with a decoder of its own.
	onLeaf func(target)

	fields map[reflect.Type][]field
}

func (w *walker) walk(t target) {
	for hops := 0; t.into.Kind() == reflect.Pointer && hops < maxDepth; hops++ { // a pointer type can be its own element
		t.into = t.into.Elem()
	}
	switch kind := t.into.Kind(); {
	case decodesItself(t.into):
		w.onLeaf(t)
	case t.value.kind == object && kind == reflect.Struct:
		w.walkStruct(t)
	case t.value.kind == object && kind == reflect.Map, t.value.kind == array && (kind == reflect.Slice || kind == reflect.Array):
		for i, m := range t.value.members {
			if kind != reflect.Array || i < t.into.Len() {
				w.enter(t, i, target{value: m.value, into: t.into.Elem()})
			}
		}
	default:
		w.onLeaf(t)
	}
}

func (w *walker) enter(container target, index int, t target) {
	t.path = &path{container.path, container.value.members[index], index}
	w.onMember(t.path, container.into)
	w.walk(t)
}

func (w *walker) walkStruct(t target) {
	fields, known := w.fields[t.into]
	if !known {
		if fields = fieldsOf(t.into); w.fields == nil {
			w.fields = map[reflect.Type][]field{}
		}
		w.fields[t.into] = fields
	}
	places, last := make([]int, len(t.value.members)), map[int]*member{}
	for i, m := range t.value.members {
		places[i] = fieldFor(fields, m.key)
		last[places[i]] = m
	}
	for i, m := range t.value.members {
		if places[i] < 0 {
			continue
		}
		f := fields[places[i]]
		inner := target{value: m.value, into: f.typ, quoted: f.quoted}
		if m.value.kind == object || last[places[i]] == m {
			w.enter(t, i, inner)
		} else { // a key that differs only in case replaces it, so it has no place
			inner.path = &path{t.path, m, i}
			w.walk(inner)
		}
	}
}

// fieldFor returns the index of the field that a key goes into, or -1.
func fieldFor(fields []field, key string) int {
	if exact := slices.IndexFunc(fields, func(f field) bool { return f.name == key }); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, key) })
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

type field struct {
	name   string
	typ    reflect.Type
	quoted bool
}

// fieldsOf lists the fields of a struct and of those that it embeds, the shallowest first, since those win.
func fieldsOf(outer reflect.Type) (fields []field) {
	structs := []reflect.Type{outer}
	for i := 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			tag, inner := f.Tag.Get("json"), f.Type
			name, options, _ := strings.Cut(tag, ",")
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			switch embeds := f.Anonymous && inner.Kind() == reflect.Struct; {
			case tag == "-":
			case embeds && name == "":
				if !slices.Contains(structs, inner) {
					structs = append(structs, inner)
				}
			case embeds || f.IsExported():
				fields = append(fields, field{cmp.Or(name, f.Name), f.Type, slices.Contains(strings.Split(options, ","), "string")})
			}
		}
	}
	return fields
}
