package check

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/test/values/oracle"
)

// path leads to a part of a value, in either release. A step is a field's name, an index or a map's key, or nil to
// follow a pointer.
type path []any

// walk calls visit for v and each part of it that holds the pair's structs, outer ones first and in a fixed order.
func walk(v reflect.Value, p path, visit func(path, reflect.Value)) {
	visit(p, v)
	var steps []any
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			steps = append(steps, nil)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			steps = append(steps, i)
		}
	case reflect.Map:
		for key := range v.Seq() {
			steps = append(steps, key.Interface())
		}
		slices.SortFunc(steps, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	case reflect.Struct:
		for f := range v.Type().Fields() {
			if f.IsExported() && !isNamed(f, "Mark", "Leaf", "New", "Price") {
				steps = append(steps, f.Name)
			}
		}
	}
	for _, step := range steps {
		path{step}.in(v, func(part reflect.Value) { walk(part, append(slices.Clip(p), step), visit) })
	}
}

// in calls change with the part of v, which it may set.
func (p path) in(v reflect.Value, change func(reflect.Value)) {
	switch {
	case len(p) == 0:
		change(v)
	case v.Kind() == reflect.Pointer:
		p[1:].in(v.Elem(), change)
	case v.Kind() == reflect.Struct:
		p[1:].in(v.FieldByName(p[0].(string)), change)
	case v.Kind() == reflect.Map:
		key := reflect.ValueOf(p[0])
		element := oracle.Copy(v.MapIndex(key))
		p[1:].in(element, change)
		v.SetMapIndex(key, element)
	default:
		p[1:].in(v.Index(p[0].(int)), change)
	}
}

func (p path) of(v reflect.Value) (part reflect.Value) {
	p.in(v, func(found reflect.Value) { part = oracle.Copy(found) })
	return part
}

func isNamed(f reflect.StructField, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Name, prefix) })
}

// ownFields calls visit for the fields of v, if it is a struct, whose names have one of the prefixes.
func ownFields(v reflect.Value, visit func(reflect.Value), prefixes ...string) {
	if v.Kind() != reflect.Struct {
		return
	}
	for f, field := range v.Fields() {
		if isNamed(f, prefixes...) {
			visit(field)
		}
	}
}

// allFields is ownFields at every depth.
func allFields(v reflect.Value, prefix string, visit func(reflect.Value)) {
	walk(v, nil, func(_ path, part reflect.Value) { ownFields(part, visit, prefix) })
}

func isZero(v reflect.Value) bool { return oracle.Diff(v, reflect.Zero(v.Type())) == "" }

// hasSet reports whether some field whose name has the prefix is set.
func hasSet(v reflect.Value, prefix string) (found bool) {
	allFields(v, prefix, func(field reflect.Value) { found = found || !isZero(field) })
	return found
}

// bump gives a mark a value that no other has.
func bump(mark reflect.Value) { mark.SetInt(mark.Int() + 1000) }

// fresh returns an element that an old program might add.
func fresh(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Pointer {
		return fresh(t.Elem()).Addr()
	}
	v := reflect.New(t).Elem()
	ownFields(v, bump, "Mark")
	return v
}

// edit is a change that an old program makes. Applied to the new program's value, it gives what that should find.
type edit struct {
	sort, where string
	apply       func(reflect.Value)
	mayRefuse   bool
}

const changeInPlace = "change in place"

// edits returns each change that could be made to v, which is of the new type.
func edits(v reflect.Value) (all []edit) {
	var earlier []path
	walk(v, nil, func(p path, part reflect.Value) {
		carries := hasSet(part, "New")
		add := func(sort string, mayRefuse bool, change func(reflect.Value)) {
			apply := func(root reflect.Value) { p.in(root, change) }
			all = append(all, edit{sort, fmt.Sprint(p), apply, mayRefuse || inCarrier(v, p)})
		}
		switch part.Kind() {
		case reflect.Struct:
			add(changeInPlace, false, func(s reflect.Value) { ownFields(s, bump, "Mark") })
			add("clear in place", false, func(s reflect.Value) { ownFields(s, reflect.Value.SetZero, "Mark", "Leaf") })
		case reflect.Slice:
			listEdits(part.Len(), carries, add)
		case reflect.Map:
			mapEdits(part, add)
		}
		if part.Kind() != reflect.Struct {
			return
		}
		for _, q := range earlier {
			if other := q.of(v); other.Type() == part.Type() {
				mayRefuse := carries || hasSet(other, "New") || inCarrier(v, p) || inCarrier(v, q)
				all = append(all, edit{"swap", fmt.Sprintf("%v and %v", q, p), swap(p, q), mayRefuse})
			}
		}
		earlier = append(earlier, p)
	})
	return all
}

type addEdit func(sort string, mayRefuse bool, change func(reflect.Value))

func listEdits(length int, carries bool, add addEdit) {
	add("append", false, func(list reflect.Value) { list.Set(reflect.Append(list, fresh(list.Type().Elem()))) })
	add("prepend", carries, func(list reflect.Value) {
		first := reflect.Append(reflect.Zero(list.Type()), fresh(list.Type().Elem()))
		list.Set(reflect.AppendSlice(first, list))
	})
	if length > 1 {
		add("slide", carries, func(list reflect.Value) {
			list.Set(reflect.Append(list.Slice(1, length), fresh(list.Type().Elem())))
		})
	}
	for i := range length {
		add("remove an element", carries, func(list reflect.Value) {
			list.Set(reflect.AppendSlice(list.Slice(0, i), list.Slice(i+1, length)))
		})
	}
}

func mapEdits(entries reflect.Value, add addEdit) {
	unused := reflect.ValueOf(int8('k')).Convert(entries.Type().Key()) // as a number or a string
	add("add an entry", false, func(m reflect.Value) {
		if m.IsNil() {
			m.Set(reflect.MakeMap(m.Type()))
		}
		m.SetMapIndex(unused, fresh(m.Type().Elem()))
	})
	walk(entries, nil, func(p path, entry reflect.Value) {
		if len(p) != 1 {
			return
		}
		key := reflect.ValueOf(p[0])
		carries := hasSet(entry, "New")
		move := func(m reflect.Value) {
			m.SetMapIndex(unused, m.MapIndex(key))
			m.SetMapIndex(key, reflect.Value{})
		}
		add("remove an entry", carries, func(m reflect.Value) { m.SetMapIndex(key, reflect.Value{}) })
		add("move an entry", carries, move)
		add("change and move an entry", carries, func(m reflect.Value) {
			p.in(m, func(moved reflect.Value) { allFields(moved, "Mark", bump) })
			move(m)
		})
	})
}

func swap(p, q path) func(reflect.Value) {
	return func(root reflect.Value) {
		first := p.of(root)
		p.in(root, setTo(q.of(root)))
		q.in(root, setTo(first))
	}
}

// inCarrier reports whether p leads to or into a list's element that has a new field set.
func inCarrier(v reflect.Value, p path) bool {
	for i, step := range p {
		if _, isIndex := step.(int); isIndex {
			return hasSet(p[:i+1].of(v), "New")
		}
	}
	return false
}

// pickEdit chooses the sort first, since there are far more of some sorts than of others.
func pickEdit(r *rand.Rand, all []edit) edit {
	var sorts []string
	for _, e := range all {
		sorts = append(sorts, e.sort)
	}
	slices.Sort(sorts)
	sorts = slices.Compact(sorts)
	sort := sorts[r.IntN(len(sorts))]
	all = slices.DeleteFunc(all, func(e edit) bool { return e.sort != sort })
	return all[r.IntN(len(all))]
}
