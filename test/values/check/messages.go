package check

import (
	"errors"
	"reflect"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

// addedToBody has a new caller meet an old host. Each key gets a request, and then a send.
func (p Pair) addedToBody(w *world) {
	w.release(p.New, bodies)
	w.release(p.Old, bodies)
	trials := w.trials(p.New)
	for _, t := range trials {
		_, err := p.New.request(w, t.key, t.value)
		if hasSet(t.value, "New") {
			failure, ok := errors.AsType[*eventbus.Error](err)
			t.must(ok && !failure.Delivered, "a request to an old host gave %v, want it undelivered", err)
		} else {
			t.must(err == nil, "a request to an old host: %v", err)
			t.mustSee("the old host's request", p.Old, w.bodies[t.key], nil)
		}
	}
	clear(w.bodies)
	for _, t := range trials {
		err := p.New.send(w, t.key, t.value)
		t.must(err == nil, "a send: %v", err)
	}
	time.Sleep(time.Second)
	for _, t := range trials {
		got, err := w.body(t.key)
		if hasSet(t.value, "New") {
			t.must(err != nil, "an old host was given the send, as %+v", got)
		} else {
			t.mustSee("the old host's send", p.Old, got, err)
		}
	}

	w.release(p.New, bodies)
	time.Sleep(2 * time.Minute) // longer than any pause between tries
	for _, t := range trials {
		if hasSet(t.value, "New") {
			got, err := w.body(t.key)
			t.mustEqual("the new host's send", t.value, got, err)
			t.mustHaveTurns(bodies, 1)
			w.count("refused, or waited")
		} else {
			t.mustHaveTurns(bodies, 2)
			w.count("ignored")
		}
	}
}

// repeated has one release make requests, and the other repeat them.
func (p Pair) repeated(w *world, first, second Type) {
	id := entity.ID("first")
	w.release(first, bodies)
	trials := w.trials(p.New)
	for _, t := range trials {
		common := w.convert(t.value, p.Old)
		_, err := first.request(w, t.key, w.convert(common, first), id)
		t.must(err == nil, "the first request: %v", err)
	}

	w.release(second, bodies)
	for _, t := range trials {
		common := w.convert(t.value, p.Old)
		body := w.convert(common, second)
		reply, err := second.request(w, t.key, body, id)
		t.must(err == nil && reply == 1, "a repeat as a %v, with no new field set, gave %d and %v", body.Type(), reply, err)
		if second == p.New && hasSet(t.value, "New") {
			body = t.value
		} else {
			allFields(body, "Mark", bump)
		}
		_, err = second.request(w, t.key, body, id)
		t.must(errors.Is(err, entity.ErrIDReused), "another body, as a %v, gave %v, want ErrIDReused", body.Type(), err)
		t.mustHaveTurns(bodies, 1)
		w.count("counted once")
	}
}

// remember has a host with one type reply to a caller with another, for each key, and calls check with what that got.
func (w *world) remember(host, caller Type, check func(t trial, got reflect.Value, err error)) []trial {
	w.release(host, replies)
	trials := w.trials(host)
	for _, t := range trials {
		w.visit = setTo(t.value)
		got, err := caller.ask(w, t.key, entity.ID("first"))
		check(t, got, err)
	}
	w.visit = reflect.Value.SetZero
	return trials
}

func (p Pair) addedToReply(w *world) {
	trials := w.remember(p.New, p.Old, func(t trial, got reflect.Value, err error) {
		t.mustSee("an old caller's reply", p.Old, got, err)
	})
	w.release(p.Old, replies)
	for _, t := range trials {
		got, err := p.Old.ask(w, t.key, entity.ID("first"))
		t.mustSee("the old program's remembered reply", p.Old, got, err)
		w.count("ignored")
	}
	w.release(p.New, replies)
	for _, t := range trials {
		got, err := p.New.ask(w, t.key, entity.ID("first"))
		t.mustEqual("the new program's remembered reply", t.value, got, err)
	}
}

func renamedInReply(w *world, writer, reader Type) {
	trials := w.remember(writer, writer, func(t trial, got reflect.Value, err error) {
		t.mustEqual("the first reply", t.value, got, err)
	})
	w.release(reader, replies)
	for _, t := range trials {
		if hasSet(t.value, "Price") {
			_, err := reader.ask(w, t.key, entity.ID("first"))
			t.must(errors.Is(err, eventbus.ErrType), "the other program's remembered reply gave %v, want ErrType", err)
			w.count("refused a rename")
		}
	}
}
