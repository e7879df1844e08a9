// Package testutil runs the project's own tests on the real scheduler, in virtual time. A synctest bubble fails
// if a goroutine outlives it, so every test is also a leak check.
package testutil

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

// TB is what the helpers need of a test, which a property test has too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Runtime is a runtime that records its panics, dead letters and log.
type Runtime struct {
	*vertigo.Runtime
	Ctx    *vertigo.Context
	Panics List[error]
	Dead   List[eventbus.DeadLetter]

	t   TB
	log List[string]
}

// Run runs test in a bubble with a new runtime, and closes that afterwards.
func Run(t *testing.T, test func(*testing.T, *Runtime), opts ...vertigo.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := New(t, opts...)
		defer func() {
			_ = r.Close(context.Background()) // a test that cares has closed it already
			time.Sleep(time.Second)           // protoactor's dead-letter throttle ends
		}()
		test(t, r)
	})
}

// New returns a runtime that the caller must close.
func New(t TB, opts ...vertigo.Option) *Runtime {
	t.Helper()
	r := &Runtime{t: t}
	rt, err := vertigo.New(append([]vertigo.Option{
		vertigo.WithPanicHandler(r.Panics.Add),
		vertigo.WithLogger(slog.New(slog.NewTextHandler(logWriter{&r.log}, nil))),
	}, opts...)...)
	OK(t, err)
	r.Runtime, r.Ctx = rt, rt.Context()
	eventbus.From(r.Ctx).OnDeadLetter(r.Dead.Add)
	return r
}

type logWriter struct{ lines *List[string] }

func (w logWriter) Write(line []byte) (int, error) {
	w.lines.Add(string(line))
	return len(line), nil
}

// Log returns all that the runtime has logged.
func (r *Runtime) Log() string { return strings.Join(r.log.All(), "") }

// Deploy deploys a start function, which must succeed.
func (r *Runtime) Deploy(start func(*vertigo.Context) error, opts ...deploy.Option) *deploy.Deployment {
	r.t.Helper()
	d, err := deploy.Func(r.Ctx, start, opts...)
	OK(r.t, err)
	return d
}

// Instance deploys a verticle that does nothing, and returns its context.
func (r *Runtime) Instance(opts ...deploy.Option) (ctx *vertigo.Context, d *deploy.Deployment) {
	r.t.Helper()
	d = r.Deploy(func(c *vertigo.Context) error {
		ctx = c
		return nil
	}, opts...)
	return ctx, d
}

// In runs fn as a task of ctx and waits for it.
func (r *Runtime) In(ctx *vertigo.Context, fn func()) {
	r.t.Helper()
	done := make(chan struct{})
	OK(r.t, ctx.Post(func() {
		defer close(done)
		fn()
	}))
	<-done
}

// EachKind runs test once for each kind of context, given the options that choose it.
func EachKind(t *testing.T, test func(*testing.T, *Runtime, []deploy.Option), opts ...vertigo.Option) {
	t.Helper()
	for name, kind := range map[string][]deploy.Option{
		"loop": nil, "worker": {deploy.Worker()}, "multi-threaded": {deploy.MultiThreadedWorker()},
	} {
		t.Run(name, func(t *testing.T) { Run(t, func(t *testing.T, r *Runtime) { test(t, r, kind) }, opts...) })
	}
}

// Within returns a context with a timeout, which ends with the test at the latest.
func Within(t *testing.T, parent context.Context, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(parent, d)
	t.Cleanup(cancel)
	return ctx
}

// List is a slice for concurrent use.
type List[T any] struct {
	mu    sync.Mutex
	items []T
}

// Add appends an item.
func (l *List[T]) Add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

// All returns a copy of the items.
func (l *List[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// Len returns the number of items.
func (l *List[T]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.items)
}

// OK stops the test if err is not nil.
func OK(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Must returns the value of a call that cannot fail in the test, and panics if it does.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Err returns only the error of a call.
func Err[T any](_ T, err error) error { return err }

// Is fails the test unless err wraps target.
func Is(t TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got error %v, want %v", err, target)
	}
}

// Says fails the test unless err's text has every part.
func Says(t TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one that says %q", parts)
		return
	}
	Has(t, err.Error(), parts...)
}

// Has fails the test unless text has every part.
func Has(t TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Are fails the test unless got is exactly the wanted items.
func Are[T comparable](t TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Panics fails the test unless fn panics.
func Panics(t TB, fn func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Errorf("got no panic")
		}
	}()
	fn()
}

// Takes fails the test unless fn takes exactly d of virtual time.
func Takes(t TB, d time.Duration, fn func()) {
	t.Helper()
	start := time.Now()
	fn()
	if took := time.Since(start); took != d {
		t.Errorf("it took %v, want %v", took, d)
	}
}

// Count returns the numbers from 0 up to, and not including, n.
func Count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// SeedProperties gives property tests a fixed seed, which -rapid.seed overrides. Call it from TestMain.
func SeedProperties() {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
}

// Eventually polls, in real time, for something that gives no signal. It stops the test after a minute.
func Eventually(t TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}
