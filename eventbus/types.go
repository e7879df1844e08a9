package eventbus

import (
	"fmt"
	"reflect"
	"sync"
)

// bodyType stands for a type argument where code is not generic. Each type has one, so they compare as pointers.
type bodyType = *typeInfo

type typeInfo struct {
	reflect.Type
}

var typeInfos sync.Map // from reflect.Type to bodyType

func typeOf[T any]() bodyType {
	t := reflect.TypeFor[T]()
	info, ok := typeInfos.Load(t)
	if !ok {
		info, _ = typeInfos.LoadOrStore(t, &typeInfo{t})
	}
	return info.(bodyType)
}

var untyped = typeOf[any]()

func (t *typeInfo) holds(value any) bool {
	switch kind := t.Kind(); {
	case value == nil:
		return kind == reflect.Interface || kind == reflect.Pointer || kind == reflect.Slice ||
			kind == reflect.Map || kind == reflect.Chan || kind == reflect.Func
	case kind == reflect.Interface:
		return reflect.TypeOf(value).Implements(t.Type)
	default:
		return reflect.TypeOf(value) == t.Type
	}
}

// types is the types of a consumer. A topic's has no reply.
type types struct {
	body, reply bodyType
}

func mismatch(what string, want bodyType, got string) error {
	return fmt.Errorf("%w: the %s is %s here and %v at the other end", ErrType, what, got, want)
}

// agreedType is the one type that the typed consumers of an address agree on, and how many they are.
type agreedType struct {
	agreed bodyType // nil while there are none
	count  int
}

func (t *agreedType) check(what string, other bodyType) error {
	if t.agreed == nil || other == nil || other == untyped || other == t.agreed {
		return nil
	}
	return mismatch(what, t.agreed, other.String())
}

func (t *agreedType) add(other bodyType, n int) {
	if other == nil || other == untyped {
		return
	}
	if t.agreed, t.count = other, t.count+n; t.count == 0 {
		t.agreed = nil
	}
}
