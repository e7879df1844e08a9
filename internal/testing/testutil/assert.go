package testutil

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// TB is what the helpers need of a test, which a property test has too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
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
