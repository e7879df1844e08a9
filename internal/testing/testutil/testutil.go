// Package testutil runs the project's own tests on the real scheduler, in virtual time. A synctest bubble fails
// if a goroutine outlives it, so every test is also a leak check.
package testutil

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"
)

// Patience bounds the wait for a signal. Only a test that fails waits so long.
const Patience = time.Minute

// Receive returns the next value of a channel. It stops the test after Patience.
func Receive[T any](t TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		t.Fatalf("nothing was received in %v", Patience)
	}
	return value
}

// Within returns a context with a timeout, which ends with the test at the latest.
func Within(t *testing.T, parent context.Context, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(parent, d)
	t.Cleanup(cancel)
	return ctx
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
