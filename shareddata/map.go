package shareddata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Map is a named map from strings to values of type V. A key is 1 to 512 bytes of any value.
//
// Values are copied in and out: as protobuf if V is a generated message, and else as JSON, of at most 512 KiB.
// Every call fails if that would lose a field of V, and a write fails if its value would not read back equal. A [Local]
// map copies by assignment if V has no pointers, slices, maps or interfaces; strings and time.Time do not count.
//
// A field that another version of the program has added to V is kept by Put and Update, until Delete.
type Map[V any] struct {
	handle handle
	copier *copier[V]
}

// entries is where maps keep their values. Its methods treat an entry that has expired as absent.
type entries interface {
	get(ctx context.Context, key entryKey) (value, error)
	// write returns the entry that it found, and whether it changed that.
	write(ctx context.Context, key entryKey, w write) (old value, changed bool, err error)
	// update stores what change has returned for the entry as it is. If that failed it stores nothing.
	update(ctx context.Context, key entryKey, life lifetime, change func(value) (next value, ok bool)) error
	keys(ctx context.Context, of id) iter.Seq2[string, error]
	// declare precedes the write of a value that has that shape, which may be nil.
	declare(ctx context.Context, of id, own *ownShape) error
	// history returns the shapes that the map's type has had, by which v is to be read.
	history(ctx context.Context, of id, v value, fresh bool) ([]*storev1.Shape, error)
}

type entryKey struct {
	id
	key string
}

// NewMap returns the map of that name, which is empty until it is written. A bad name, option or type is the error
// of each call.
func NewMap[V any](name string, opts ...Option) Map[V] {
	h := newHandle(name, opts)
	return Map[V]{h, copierOf[V](h.local)}
}

func (m Map[V]) entries(ctx context.Context) (entries, error) {
	inMemory, inStore, err := m.handle.begin(ctx)
	if err == nil {
		err = m.copier.err()
	}
	if inStore != nil {
		return inStore, err
	}
	return inMemory, err
}

func (m Map[V]) entriesFor(ctx context.Context, key string) (entries, error) {
	if len(key) == 0 || len(key) > maxKey {
		return nil, fmt.Errorf("a key must have 1 to %d bytes, not %d", maxKey, len(key))
	}
	return m.entries(ctx)
}

func (m Map[V]) explain(key string, err error) error {
	if err == nil {
		return nil
	}
	return m.handle.explain("map", fmt.Errorf("key %.64q: %w", key, err))
}

func (m Map[V]) unpack(ctx context.Context, e entries, kept value) (V, *codec.Stored, error) {
	return m.copier.unpack(kept, func(fresh bool) ([]*storev1.Shape, error) { return e.history(ctx, m.handle.id, kept, fresh) })
}

// Get returns a copy of the key's value. If there is none, ok is false and that is no error.
func (m Map[V]) Get(ctx context.Context, key string) (v V, ok bool, err error) {
	var kept value
	e, err := m.entriesFor(ctx, key)
	if err == nil {
		kept, err = e.get(ctx, entryKey{m.handle.id, key})
	}
	if err == nil {
		v, _, err = m.unpack(ctx, e, kept)
	}
	return v, kept.found && err == nil, m.explain(key, err)
}

// Put sets the key's value, and its expiry too: the entry loses any that it had, unless [KeepTTL] is given.
func (m Map[V]) Put(ctx context.Context, key string, v V, opts ...WriteOption) error {
	return m.explain(key, m.put(ctx, key, v, opts))
}

func (m Map[V]) put(ctx context.Context, key string, v V, opts []WriteOption) error {
	e, w, err := m.prepare(ctx, key, v, opts)
	if err != nil {
		return err
	}
	w.unless = m.copier.mayKeep
	_, changed, err := e.write(ctx, entryKey{m.handle.id, key}, w)
	if changed || err != nil {
		return err
	}
	return m.putOver(ctx, e, key, w)
}

// putOver is put for an entry that may have fields to keep. One that cannot be read at all is replaced.
func (m Map[V]) putOver(ctx context.Context, e entries, key string, w write) error {
	var refusal error
	err := e.update(ctx, entryKey{m.handle.id, key}, w.life, func(kept value) (next value, ok bool) {
		var added *codec.Stored
		_, added, refusal = m.unpack(ctx, e, kept)
		if refusal == nil || errors.Is(refusal, ErrSchema) {
			next, refusal = m.copier.keep(kept, added, w.value)
		}
		return next, refusal == nil
	})
	return cmp.Or(err, refusal)
}

// PutIfAbsent is Put if the key has no value, and then returns v and true. Otherwise it returns a copy of that value.
func (m Map[V]) PutIfAbsent(ctx context.Context, key string, v V, opts ...WriteOption) (actual V, stored bool, err error) {
	e, w, err := m.prepare(ctx, key, v, opts)
	var old value
	if err == nil {
		w.ifAbsent = true
		old, stored, err = e.write(ctx, entryKey{m.handle.id, key}, w)
	}
	switch {
	case stored:
		return v, true, nil
	case err == nil:
		actual, _, err = m.unpack(ctx, e, old)
	}
	return actual, false, m.explain(key, err)
}

func (m Map[V]) prepare(ctx context.Context, key string, v V, opts []WriteOption) (e entries, w write, err error) {
	e, err = m.entriesFor(ctx, key)
	if err == nil {
		w.life, err = lifetimeOf(opts)
	}
	if err == nil {
		w.value, err = m.copier.pack(v)
	}
	if err == nil {
		err = e.declare(ctx, m.handle.id, m.copier.own())
	}
	return e, w, err
}

// Update atomically replaces the key's value with what change makes of it, and returns that. ok says whether there
// was one. Expiry is as for Put. If change fails or panics nothing is written, and its error is returned as it is.
//
// change runs in the calling task, on a copy. It may be called again, and with a value whose own write then fails,
// so it should have no other effect. It may wait and read the key, but a write to the key gives [ErrReentrant].
// Other writes to the key wait for it for 250 ms, and then go first; when it is called again they wait for longer.
func (m Map[V]) Update(ctx context.Context, key string, change func(old V, ok bool) (V, error), opts ...WriteOption) (V, error) {
	var none V
	var life lifetime
	e, err := m.entriesFor(ctx, key)
	if err == nil {
		life, err = lifetimeOf(opts)
	}
	if err == nil && change == nil {
		err = errNilFunc
	}
	if err == nil {
		err = e.declare(ctx, m.handle.id, m.copier.own())
	}
	if err != nil {
		return none, m.explain(key, err)
	}
	var last struct { // the latest call of change
		result V
		err    error
	}
	err = e.update(ctx, entryKey{m.handle.id, key}, life, func(kept value) (next value, ok bool) {
		old, added, err := m.unpack(ctx, e, kept)
		if err == nil {
			if last.result, last.err = change(old, kept.found); last.err != nil {
				return value{}, false
			}
			next, err = m.copier.pack(last.result)
		}
		if err == nil {
			next, err = m.copier.keep(kept, added, next)
		}
		last.err = m.explain(key, err)
		return next, err == nil
	})
	switch {
	case err != nil:
		return none, m.explain(key, err)
	case last.err != nil:
		return none, last.err
	}
	return last.result, nil
}

// Delete removes the key's value. That there is none is no error.
func (m Map[V]) Delete(ctx context.Context, key string) error {
	e, err := m.entriesFor(ctx, key)
	if err == nil {
		_, _, err = e.write(ctx, entryKey{m.handle.id, key}, write{})
	}
	return m.explain(key, err)
}

// Keys yields each key that has a value, once, in no promised order. An error is the last that it yields. The loop
// may wait and use the map. A key that comes or goes meanwhile may or may not be yielded.
func (m Map[V]) Keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		e, err := m.entries(ctx)
		if err != nil {
			yield("", m.handle.explain("map", err))
			return
		}
		for key, err := range e.keys(ctx, m.handle.id) {
			if !yield(key, m.handle.explain("map", err)) {
				return
			}
		}
	}
}
