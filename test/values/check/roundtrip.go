package check

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
)

const valuesPerType = 40

// use is one thing that is done with a value: store hands it over, and load gets it back from a later runtime.
type use struct {
	name, kind string
	store      func(t trial, typ Type, v reflect.Value) error
	load       func(t trial, typ Type) (reflect.Value, error)
}

func keptIn(place string) use {
	return use{place, place,
		func(t trial, typ Type, v reflect.Value) error { return typ.change(t.world, place, t.key, setTo(v)) },
		func(t trial, typ Type) (reflect.Value, error) { return typ.read(t.world, place, t.key) },
	}
}

// isPlace is true of a state and a map, where one value replaces another.
func (u use) isPlace() bool { return u.kind == u.name }

func arrived(t trial, _ Type) (reflect.Value, error) { return t.body(t.key) }

var uses = []use{
	keptIn(inState), keptIn(byUpdate), keptIn(byPut),
	{"request", bodies, func(t trial, typ Type, v reflect.Value) error {
		_, err := typ.request(t.world, t.key, v)
		return err
	}, arrived},
	{"send", bodies, func(t trial, typ Type, v reflect.Value) error { return typ.send(t.world, t.key, v) }, arrived},
	{"reply", replies, func(t trial, typ Type, v reflect.Value) error {
		t.visit = setTo(v)
		got, err := typ.ask(t.world, t.key, entity.ID("first"))
		if err == nil {
			t.mustEqual("the first reply", t.value, got, nil)
		}
		return err
	}, func(t trial, typ Type) (reflect.Value, error) {
		t.visit = reflect.Value.SetZero
		return typ.ask(t.world, t.key, entity.ID("first"))
	}},
}

func roundTrips(s *suite, cases []Case) {
	for _, u := range uses {
		for _, c := range cases {
			s.run(c.Name, u.name, c.Source, func(w *world) { u.roundTrip(w, c) })
		}
		s.require(u.name, "accepted", "accepted, though in doubt", "refused by value", "refused by type")
	}
	s.report()
}

// sample returns value i, made anew so that the code under test cannot alter what is expected of it.
// Every other value has a hazard, if it has a place for one.
func (u use) sample(w *world, c Case, i int) (reflect.Value, *filler) {
	unknowns := u.kind != bodies // a body that has some is for a newer host, and addedToBody tries that
	f := &filler{Rand: w.random(i), unknowns: unknowns}
	v := f.value(c.Type.reflected())
	if i%2 == 1 && f.places > 0 {
		f = &filler{Rand: w.random(i), unknowns: unknowns, hazardAt: 1 + f.IntN(f.places)}
		v = f.value(c.Type.reflected())
	}
	return v, f
}

func (u use) roundTrip(w *world, c Case) {
	zero := reflect.New(c.Type.reflected()).Elem()
	w.restart()
	err := w.host(c.Type, u.kind)
	if err == nil && u.isPlace() {
		_, err = c.Type.read(w, u.kind, "absent") // a map refuses a type in each call
	}
	if err != nil {
		c.mustExplain(trial{w, "none", zero, "the type"}, &filler{}, err)
		w.count("refused by type")
		return
	}
	if u.name == "send" {
		w.restart() // with no host, so that sends stay in the store
	}
	var trials []trial
	accepted := map[string]trial{} // the last for each key
	offer := func(key string, i int) trial {
		t, ok := u.offer(w, c, key, i)
		if ok {
			accepted[key] = t
		}
		return t
	}
	for i := range valuesPerType {
		key := strconv.Itoa(i)
		if u.isPlace() && i%4 != 0 {
			offer(key, i-1) // an earlier value, for a refusal to leave intact
		}
		trials = append(trials, offer(key, i))
	}

	w.release(c.Type, u.kind)
	time.Sleep(time.Second) // for stored sends to arrive
	for _, t := range trials {
		last, ok := accepted[t.key]
		switch {
		case ok:
			got, err := u.load(t, c.Type)
			last.mustEqual("after a restart", last.value, got, err)
		case u.isPlace():
			got, err := u.load(t, c.Type)
			t.mustEqual("after a refusal", zero, got, err)
		default:
			t.mustHaveTurns(u.kind, 0)
		}
		if ok && !u.isPlace() {
			t.mustHaveTurns(u.kind, 1)
		}
	}
}

// offer hands over value i, and reports whether it was accepted.
func (u use) offer(w *world, c Case, key string, i int) (trial, bool) {
	want, f := u.sample(w, c, i)
	given, _ := u.sample(w, c, i)
	t := trial{w, key, want, fmt.Sprintf("value %d (hazard: %t %s)", i, f.hazardous, f.culprit)}
	err := u.store(t, c.Type, given)
	switch {
	case err != nil:
		c.mustExplain(t, f, err)
		w.count("refused by value")
	case c.Doubtful || f.hazardous:
		w.count("accepted, though in doubt")
	default:
		w.count("accepted")
	}
	return t, err == nil
}

// mustExplain fails unless there is a reason for a refusal, and the error names its field, in Go or in JSON.
func (c Case) mustExplain(t trial, f *filler, err error) {
	t.must(c.Doubtful || f.hazardous, "it is plain, and was refused: %v", err)
	names := func(field string) bool { return strings.Contains(strings.ToLower(err.Error()), strings.ToLower(field)) }
	isWhole := c.Doubtful && !strings.Contains(c.Source, "\tOdd ")
	t.must(isWhole || c.Doubtful && names("Odd") || f.hazardous && names(f.culprit), "the error names no field at fault: %v", err)
}
