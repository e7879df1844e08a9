package check

import (
	"reflect"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/shareddata"
)

// The places where a value is kept, each with its way to change it, and the kinds that take and give values.
const (
	inState  = "state"
	byUpdate = "map update"
	byPut    = "map put"
	bodies   = "bodies"
	replies  = "replies"
)

// Type makes the generic calls for one type, so that the rest of the package is compiled only once.
type Type interface {
	reflected() reflect.Type
	host(ctx *vertigo.Context, w *world, kind string) error
	read(w *world, place, key string) (reflect.Value, error)
	change(w *world, place, key string, change func(reflect.Value)) error
	request(w *world, key string, body reflect.Value, opts ...eventbus.SendOption) (turns int, err error)
	send(w *world, key string, body reflect.Value) error
	// ask requests a reply, which a turn makes with w.visit.
	ask(w *world, key string, opts ...eventbus.SendOption) (reflect.Value, error)
}

type calls[T any] struct {
	turn, view entity.Method[T, int, int]
	take       entity.Method[int, T, int]
	give       entity.Method[int, int, T]
	shared     shareddata.Map[T]
}

// Of returns the Type of T. Every type uses the same names for its kinds, methods and map.
func Of[T any]() Type {
	return &calls[T]{
		turn:   entity.NewMethod[int, int](entity.NewKind[T](inState), "turn"),
		view:   entity.NewMethod[int, int](entity.NewKind[T](inState), "view"),
		take:   entity.NewMethod[T, int](entity.NewKind[int](bodies), "take"),
		give:   entity.NewMethod[int, T](entity.NewKind[int](replies), "give"),
		shared: shareddata.NewMap[T]("values"),
	}
}

func at(pointer any) reflect.Value { return reflect.ValueOf(pointer).Elem() }

func as[T any](v reflect.Value) T { return *v.Addr().Interface().(*T) }

func (*calls[T]) reflected() reflect.Type { return reflect.TypeFor[T]() }

func (c *calls[T]) host(ctx *vertigo.Context, w *world, kind string) error {
	turns := turnsOf(kind).View(func(t *entity.Turn[int], _ int) (int, error) { return *t.State, nil })
	switch kind {
	case inState:
		visit := func(t *entity.Turn[T], _ int) (int, error) {
			w.visit(at(t.State))
			return 0, nil
		}
		return entity.NewKind[T](kind).Host(ctx, c.turn.Handle(visit), c.view.View(visit))
	case bodies:
		return entity.NewKind[int](kind).Host(ctx, turns, c.take.Handle(func(t *entity.Turn[int], body T) (int, error) {
			w.bodies[t.Key] = at(&body)
			*t.State++
			return *t.State, nil
		}))
	case replies:
		return entity.NewKind[int](kind).Host(ctx, turns, c.give.Handle(func(t *entity.Turn[int], _ int) (reply T, _ error) {
			w.visit(at(&reply))
			*t.State++
			return reply, nil
		}))
	}
	return nil // a map needs no host
}

func (c *calls[T]) read(w *world, place, key string) (reflect.Value, error) {
	if place != inState {
		v, _, err := c.shared.Get(w.ctx, key)
		return at(&v), err
	}
	got := at(new(T))
	w.visit = got.Set
	_, err := c.view.Request(w.ctx, key, 0)
	return got, err
}

func (c *calls[T]) change(w *world, place, key string, change func(reflect.Value)) error {
	switch place {
	case inState:
		w.visit = change
		_, err := c.turn.Request(w.ctx, key, 0)
		return err
	case byUpdate:
		_, err := c.shared.Update(w.ctx, key, func(v T, _ bool) (T, error) {
			change(at(&v))
			return v, nil
		})
		return err
	}
	v, err := c.read(w, place, key)
	if err != nil {
		return err
	}
	change(v)
	return c.shared.Put(w.ctx, key, as[T](v))
}

func (c *calls[T]) request(w *world, key string, body reflect.Value, opts ...eventbus.SendOption) (int, error) {
	return c.take.Request(w.ctx, key, as[T](body), opts...)
}

func (c *calls[T]) send(w *world, key string, body reflect.Value) error {
	return c.take.Send(w.ctx, key, as[T](body))
}

func (c *calls[T]) ask(w *world, key string, opts ...eventbus.SendOption) (reflect.Value, error) {
	reply, err := c.give.Request(w.ctx, key, 0, opts...)
	return at(&reply), err
}
