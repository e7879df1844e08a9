package eventbus

import (
	"fmt"
	"reflect"
)

// bodyType stands for a type argument where code is not generic. Equal types give equal values.
type bodyType interface {
	holds(value any) bool
	String() string
}

type typeToken[T any] struct{}

func typeOf[T any]() bodyType { return (*typeToken[T])(nil) }

var untyped = typeOf[any]()

func (*typeToken[T]) holds(value any) bool {
	if value != nil {
		_, ok := value.(T)
		return ok
	}
	switch reflect.TypeFor[T]().Kind() {
	case reflect.Interface, reflect.Pointer, reflect.Slice, reflect.Map, reflect.Chan, reflect.Func:
		return true
	default:
		return false
	}
}

func (*typeToken[T]) String() string { return reflect.TypeFor[T]().String() }

// shape is the types of a consumer. A topic's has no reply.
type shape struct {
	body, reply bodyType
}

func mismatch(what string, want bodyType, got string) error {
	return fmt.Errorf("%w: the %s is %s here and %v at the other end", ErrType, what, got, want)
}

// typeTally is the one type that the typed consumers of an address agree on, and how many they are.
type typeTally struct {
	agreed bodyType // nil while there are none
	count  int
}

func (t *typeTally) check(what string, other bodyType) error {
	if t.agreed == nil || other == nil || other == untyped || other == t.agreed {
		return nil
	}
	return mismatch(what, t.agreed, other.String())
}

func (t *typeTally) add(other bodyType, n int) {
	if other == nil || other == untyped {
		return
	}
	if t.agreed, t.count = other, t.count+n; t.count == 0 {
		t.agreed = nil
	}
}
