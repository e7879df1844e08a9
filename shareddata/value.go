package shareddata

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
)

// value is a map's copy of a user's value. The zero value is an absent entry. What it points to never changes.
type value struct {
	found    bool
	encoding codec.Encoding
	data     []byte
	plain    any   // a *V, in place of the two above
	expires  int64 // in nanoseconds, on the clock of whoever keeps it, or zero for never
}

// at returns the entry as it is at that time.
func (v value) at(now int64) value {
	if v.expires != 0 && v.expires <= now {
		return value{}
	}
	return v
}

// same reports whether a function that is given one could not tell it from the other.
func (v value) same(other value) bool {
	return v.found == other.found && v.plain == other.plain && v.encoding == other.encoding && bytes.Equal(v.data, other.data)
}

// replacing returns v as the successor of old, which has not expired.
func (v value) replacing(old value, life lifetime, now int64) value {
	switch {
	case life.keep && old.found:
		v.expires = old.expires
	case life.ttl > 0:
		v.expires = now + min(int64(life.ttl), math.MaxInt64-now)
	}
	return v
}

// write is a Put, a PutIfAbsent or, with an absent value, a Delete.
type write struct {
	value    value
	life     lifetime
	ifAbsent bool
}

// changes reports whether the write does anything to that entry.
func (w write) changes(old value) bool {
	if old.found {
		return !w.ifAbsent
	}
	return w.value.found
}

// copier turns values of one type into a map's copies and back.
type copier[V any] struct {
	codec      *codec.Codec[V] // nil if assignment copies a value
	hasStrings bool
}

type copierKey struct {
	reflect.Type
	local bool
}

// copiers spares each NewMap a walk of its type.
var copiers sync.Map

// copierOf encodes for any map that is not local, even in memory, so that adding a store changes no result.
func copierOf[V any](local bool) *copier[V] {
	key := copierKey{reflect.TypeFor[V](), local}
	if known, ok := copiers.Load(key); ok {
		return known.(*copier[V])
	}
	c := new(copier[V])
	if !local || !isPlain(key.Type, &c.hasStrings) {
		c.codec = codec.For[V]()
	}
	copiers.Store(key, c)
	return c
}

// isPlain reports whether a value of the type points to nothing that can change.
func isPlain(t reflect.Type, hasStrings *bool) bool {
	switch t.Kind() {
	case reflect.String:
		*hasStrings = true
		return true
	case reflect.Array:
		return isPlain(t.Elem(), hasStrings)
	case reflect.Struct:
		for f := range t.Fields() {
			if !isPlain(f.Type, hasStrings) {
				return t == reflect.TypeFor[time.Time]()
			}
		}
		return true
	default:
		return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Complex128
	}
}

// stringBytes returns the length of the strings in a plain value.
func stringBytes(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Array:
		for i := 0; i < v.Len() && v.Index(0).Kind() > reflect.Complex128; i++ {
			n += stringBytes(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			n += stringBytes(v.Field(i))
		}
	default:
	}
	return n
}

func (c *copier[V]) pack(v V) (packed value, err error) {
	var size int
	if packed.found = true; c.codec != nil {
		if packed.data, err = c.codec.Encode(&v); err != nil {
			return value{}, err
		}
		packed.encoding, size = c.codec.Encoding, len(packed.data)
	} else if packed.plain = &v; c.hasStrings {
		size = stringBytes(reflect.ValueOf(&v).Elem())
	}
	if size > maxValue {
		return value{}, fmt.Errorf("the value has %d bytes, and the limit is 512 KiB", size)
	}
	return packed, nil
}

// unpack returns the zero V for an absent entry.
func (c *copier[V]) unpack(packed value) (none V, _ error) {
	if !packed.found {
		return none, nil
	}
	if v, ok := packed.plain.(*V); ok {
		return *v, nil
	}
	if c.codec == nil || packed.plain != nil {
		return none, fmt.Errorf("%w as %v: it was put as another type", ErrSchema, reflect.TypeFor[V]())
	}
	var v V
	if err := c.codec.Decode(packed.encoding, packed.data, &v); err != nil {
		return none, fmt.Errorf("%w as %v: %w", ErrSchema, reflect.TypeFor[V](), err)
	}
	return v, nil
}
