package actortest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

// expectation is the events of one kind that a test has said it expects.
type expectation[T any] struct {
	expected bool
	seen     []T
}

func (e *expectation[T]) check(t *testing.T, what string) {
	if e.expected && len(e.seen) == 0 {
		t.Errorf("actortest: the test expected %s, and there was none", what)
	}
}

// expect makes events of one kind acceptable, and returns the function that lists them.
func expect[T any](k *Kit, e *expectation[T]) func() []T {
	k.locked(func() { e.expected = true })
	return func() (seen []T) {
		k.settleIfTesting()
		k.locked(func() { seen = slices.Clone(e.seen) })
		return seen
	}
}

func (k *Kit) settleIfTesting() {
	if k.scheduler.caller() == k.testThread {
		k.Settle()
	}
}

// ExpectPanics accepts panics and failed background work from now on, with the dead letters of the
// messages that caused them. Under Run there must be one. The function returned settles and lists them.
// A panic that a context's own OnPanic handles never reaches the kit.
func (k *Kit) ExpectPanics() (seen func() []error) { return expect(k, &k.panics) }

// ExpectDeadLetters accepts dead letters from now on. Under Run there must be one. The function returned
// settles and lists them. A reply that comes after its request has failed is listed, but never fails a test.
func (k *Kit) ExpectDeadLetters() (seen func() []eventbus.DeadLetter) {
	return expect(k, &k.deadLetters)
}

// ExpectLeaks accepts work that is stuck when the runtime closes, and goroutines that outlive it.
func (k *Kit) ExpectLeaks() { k.locked(func() { k.leaksExpected = true }) }

func (k *Kit) expectsLeaks() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.leaksExpected
}

func (b *boot) onPanic(err error) {
	k := b.kit
	who := k.who()
	k.mu.Lock()
	defer k.mu.Unlock()
	panicked, _ := errors.AsType[*vertigo.PanicError](err)
	switch {
	case errors.Is(err, ErrCrashed):
	case panicked != nil && panicked.Value == nil && strings.Contains(panicked.Stack, "testing.(*common)."):
		k.aborted = true // t.Fatal or t.Skip, which has said why
	case b.killed():
	case k.panics.expected:
		k.trace.add(event{who: who, what: "panics"})
		k.panics.seen = append(k.panics.seen, err)
	default:
		k.trace.add(event{who: who, what: "panics"})
		k.aborted = true
		k.t.Errorf("actortest: %s failed, and the test has not called ExpectPanics: %v", who, err)
	}
}

func (b *boot) onDeadLetter(letter eventbus.DeadLetter) {
	if b.killed() {
		return
	}
	k := b.kit
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trace.add(event{who: "the bus", what: "dead-letters", address: letter.Address, body: letter.Body})
	_, ofPanic := errors.AsType[*vertigo.PanicError](letter.Reason)
	switch {
	case k.deadLetters.expected:
		k.deadLetters.seen = append(k.deadLetters.seen, letter)
	case !letter.Reply && !ofPanic && !k.t.Failed() && !k.t.Skipped():
		k.t.Errorf("actortest: %s to %q became a dead letter, and the test has not called ExpectDeadLetters: %v",
			brief(letter.Body), letter.Address, letter.Reason)
	}
}
