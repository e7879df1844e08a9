package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/test/values/oracle"
)

// world is a store, and the latest of the runtimes that have had it.
type world struct {
	t      *testing.T
	seed   uint64
	name   string
	source string
	count  func(outcome string)

	store store.Store
	rt    *vertigo.Runtime
	ctx   *vertigo.Context
	// visit is what the next turn does with its state or its reply.
	visit func(reflect.Value)
	// bodies has the latest that a host has been given for each key.
	bodies map[string]reflect.Value
}

func newWorld(t *testing.T, seed uint64, name, source string) *world {
	w := &world{t: t, seed: seed, name: name, source: source, store: store.Memory(), bodies: map[string]reflect.Value{}}
	t.Cleanup(w.close)
	return w
}

func (w *world) close() {
	if w.rt != nil {
		testutil.OK(w.t, w.rt.Close(context.Background()))
	}
}

// restart begins a new runtime, which hosts nothing.
func (w *world) restart() {
	w.close()
	rt, err := vertigo.New(vertigo.WithStore(w.store), vertigo.WithEventLoops(1), vertigo.WithoutWatchdog(),
		vertigo.WithLogger(slog.New(slog.DiscardHandler)))
	testutil.OK(w.t, err)
	w.rt = rt
	w.ctx = rt.Context()
}

// host serves the kind of that name with the type.
func (w *world) host(typ Type, kind string) error {
	_, err := deploy.Func(w.ctx, func(ctx *vertigo.Context) error { return typ.host(ctx, w, kind) })
	return err
}

// release restarts as a program that has the type, and uses it for that kind.
func (w *world) release(typ Type, kind string) {
	w.restart()
	err := w.host(typ, kind)
	if err != nil {
		w.t.Fatalf("seed %d: Host refuses %v: %v\n%s", w.seed, typ.reflected(), err, w.source)
	}
}

// turnsOf is a method of the kinds for bodies and replies, whose state is the number of their turns.
func turnsOf(kind string) entity.Method[int, int, int] {
	return entity.NewMethod[int, int](entity.NewKind[int](kind), "turns")
}

// random returns the same numbers whenever it is given the same i.
func (w *world) random(i int) *rand.Rand {
	return rand.New(rand.NewPCG(w.seed, uint64(crc32.ChecksumIEEE([]byte(w.name)))<<32+uint64(i)))
}

// trial is the use of one value, whose failure says all that is needed to repeat it.
type trial struct {
	*world
	key   string
	value reflect.Value
	about string
}

func (t trial) must(holds bool, format string, args ...any) {
	if holds {
		return
	}
	encoded, _ := json.Marshal(t.value.Addr().Interface()) // it shows what is behind pointers, if there is such JSON
	t.t.Fatalf("seed %d, key %s, %s: %s\n%svalue: %+v\nas JSON: %s",
		t.seed, t.key, t.about, fmt.Sprintf(format, args...), t.source, t.value, encoded)
}

// mustEqual fails unless a call has given what is wanted.
func (t trial) mustEqual(what string, want, got reflect.Value, err error) {
	t.must(err == nil, "%s: %v", what, err)
	diff := oracle.Diff(want, got)
	t.must(diff == "", "%s: %s", what, diff)
}

func (t trial) mustHaveTurns(kind string, want int) {
	got, err := turnsOf(kind).Request(t.ctx, t.key, 0)
	t.must(err == nil && got == want, "%d turns have counted (%v), want %d", got, err, want)
}

// body returns what has arrived for the key.
func (w *world) body(key string) (reflect.Value, error) {
	if body, ok := w.bodies[key]; ok {
		return body, nil
	}
	return reflect.Value{}, errors.New("no body has arrived")
}

// setTo returns a change that replaces the whole of a value.
func setTo(v reflect.Value) func(reflect.Value) {
	return func(target reflect.Value) { target.Set(v) }
}
