package shareddata

import (
	"bytes"
	"math"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/proto/storev1"
)

// value is a map's copy of a user's value. The zero value is an absent entry. What it points to never changes.
type value struct {
	found    bool
	encoding codec.Encoding
	data     []byte
	plain    any               // a *V, in place of the two above
	shapes   *[]*storev1.Shape // of the types that wrote data, unless it was read from a store
	expires  int64             // in nanoseconds, on the clock of whoever keeps it, or zero for never
}

// at returns the entry as it is at that time.
func (v value) at(now int64) value {
	if v.expires != 0 && v.expires <= now {
		return value{}
	}
	return v
}

func (v value) knownShapes() []*storev1.Shape {
	if v.shapes == nil {
		return nil
	}
	return *v.shapes
}

// same reports whether a function that is given either value could not tell it from the other.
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
	unless   func(old value) bool // or nil
}

// changes reports whether the write does anything to that entry.
func (w write) changes(old value) bool {
	if old.found {
		return !w.ifAbsent && (w.unless == nil || !w.unless(old))
	}
	return w.value.found
}
