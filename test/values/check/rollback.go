package check

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/test/values/oracle"
)

const valuesPerPair = 40

var errSchema = map[string]error{inState: entity.ErrSchema, byUpdate: shareddata.ErrSchema, byPut: shareddata.ErrSchema}

func rollBacks(s *suite, pairs []Pair) {
	for _, p := range pairs {
		run := func(role string, test func(*world)) { s.run(p.Name, role, p.Source, test) }
		for _, place := range []string{inState, byUpdate, byPut} {
			if p.Renamed {
				run(place, func(w *world) { renamedInPlace(w, place, p.Old, p.New) })
				run(place, func(w *world) { renamedInPlace(w, place, p.New, p.Old) })
			} else {
				run(place, func(w *world) { p.addedInPlace(w, place) })
			}
		}
		switch {
		case !p.Renamed:
			run("body", p.addedToBody)
			run("repeat", func(w *world) { p.repeated(w, p.Old, p.New) })
			run("repeat", func(w *world) { p.repeated(w, p.New, p.Old) })
			run("reply", p.addedToReply)
		case !oracle.IsMessage(p.Old.reflected()): // protobuf leaves out any field that is zero
			run("reply", func(w *world) { renamedInReply(w, p.Old, p.New) })
			run("reply", func(w *world) { renamedInReply(w, p.New, p.Old) })
		}
	}
	for place := range errSchema {
		s.require(place, "kept", "changed with none set", "refused a change", "refused a rename")
	}
	s.require("body", "ignored", "refused, or waited")
	s.require("repeat", "counted once")
	s.require("reply", "ignored", "refused a rename")
	s.report()
}

// version returns value i of a pair's type. No two of its marks are the same, and none, some or most of its new
// fields are set. One that is not set is exactly zero, since an empty list could count as either.
func (w *world) version(typ Type, i int) reflect.Value {
	f := &filler{Rand: w.random(i)}
	v := f.value(typ.reflected())
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v = fresh(v.Type())
	}
	v = oracle.Copy(v)
	marks := int64(0)
	allFields(v, "Mark", func(mark reflect.Value) {
		marks++
		mark.SetInt(marks)
	})
	allFields(v, "New", func(field reflect.Value) {
		if f.IntN(3) >= i%4 || isZero(field) {
			field.SetZero()
		}
	})
	return v
}

func (w *world) trials(typ Type) (all []trial) {
	for i := range valuesPerPair {
		all = append(all, trial{w, strconv.Itoa(i), w.version(typ, i), "a " + typ.reflected().String()})
	}
	return all
}

// convert returns as much of v as the other release's type can hold.
func (w *world) convert(v reflect.Value, to Type) reflect.Value {
	converted := oracle.Copy(fresh(to.reflected()))
	if m, ok := v.Interface().(proto.Message); ok {
		data, err := proto.Marshal(m)
		testutil.OK(w.t, err)
		testutil.OK(w.t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, converted.Interface().(proto.Message)))
		return converted
	}
	data, err := json.Marshal(v.Addr().Interface())
	testutil.OK(w.t, err)
	testutil.OK(w.t, json.Unmarshal(data, converted.Addr().Interface()))
	return converted
}

// mustSee is mustEqual for the old program's view of the value, in which a message may keep its unknown fields.
func (t trial) mustSee(what string, old Type, got reflect.Value, err error) {
	if err == nil && oracle.IsMessage(got.Type()) {
		got = t.convert(got, old)
	}
	t.mustEqual(what, t.convert(t.value, old), got, err)
}

// fillPlace has a program with the type store a value under each key.
func (w *world) fillPlace(place string, typ Type) []trial {
	w.release(typ, place)
	trials := w.trials(typ)
	for i, t := range trials {
		err := typ.change(w, place, t.key, setTo(w.version(typ, i)))
		t.must(err == nil, "storing it: %v", err)
	}
	return trials
}

func (p Pair) addedInPlace(w *world, place string) {
	w.release(p.Old, place)
	trials := w.fillPlace(place, p.New)

	w.release(p.Old, place)
	for i, t := range trials {
		got, err := p.Old.read(w, place, t.key)
		t.mustSee("the old program's read", p.Old, got, err)
		// The first of two changes leaves the marks distinct, so that the second has only one meaning.
		r := w.random(-1 - i)
		trials[i].about = "changed by the old program"
		if r.IntN(2) == 0 {
			inPlace := slices.DeleteFunc(edits(t.value), func(e edit) bool { return e.sort != changeInPlace })
			trials[i].edit(p.Old, place, pickEdit(r, inPlace))
		}
		trials[i].edit(p.Old, place, pickEdit(r, edits(t.value)))
	}

	w.release(p.New, place)
	for _, t := range trials {
		got, err := p.New.read(w, place, t.key)
		t.mustEqual("after going forward again", t.value, got, err)
	}
}

// edit has the old program make a change, and makes it to the trial's value too unless it is refused.
func (t *trial) edit(old Type, place string, e edit) {
	t.about += ", " + e.sort + " at " + e.where
	err := old.change(t.world, place, t.key, e.apply)
	if err != nil {
		t.must(e.mayRefuse && errors.Is(err, errSchema[place]), "the change: %v", err)
		t.count("refused a change")
		return
	}
	e.apply(t.value)
	if hasSet(t.value, "New") {
		t.count("kept")
	} else {
		t.count("changed with none set")
	}
}

func renamedInPlace(w *world, place string, writer, reader Type) {
	trials := w.fillPlace(place, writer)
	trials = slices.DeleteFunc(trials, func(t trial) bool { return !hasSet(t.value, "Price") })

	w.release(reader, place)
	for _, t := range trials {
		_, err := reader.read(w, place, t.key)
		t.must(errors.Is(err, errSchema[place]), "the other program's read gave %v, want ErrSchema", err)
		err = reader.change(w, place, t.key, func(v reflect.Value) { allFields(v, "Mark", bump) })
		t.must(errors.Is(err, errSchema[place]), "the other program's change gave %v, want ErrSchema", err)
		w.count("refused a rename")
	}

	w.release(writer, place)
	for _, t := range trials {
		got, err := writer.read(w, place, t.key)
		t.mustEqual("after the refusals", t.value, got, err)
	}
}
