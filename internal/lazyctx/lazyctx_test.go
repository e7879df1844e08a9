package lazyctx_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/vertigo/vertigo/internal/lazyctx"
)

func create() (context.Context, context.CancelFunc) { return context.WithCancel(context.Background()) }

func TestNothingIsMadeUntilGet(t *testing.T) {
	var scope lazyctx.Scope
	if scope.Err() != nil {
		t.Error("a new scope has ended")
	}
	scope.Cancel()
	if scope.Peek() != nil || !errors.Is(scope.Err(), context.Canceled) {
		t.Errorf("a cancelled scope has context %v and error %v", scope.Peek(), scope.Err())
	}
	if ctx := scope.Get(create); ctx.Err() == nil || scope.Peek() != ctx {
		t.Error("the context of a cancelled scope is live, or was not kept")
	}
}

func TestRacingCallsShareOneContextAndItIsCancelled(t *testing.T) {
	for range 2000 {
		var (
			scope lazyctx.Scope
			a, b  context.Context
			calls sync.WaitGroup
		)
		calls.Go(func() { a = scope.Get(create) })
		calls.Go(scope.Cancel)
		calls.Go(func() { b = scope.Get(create) })
		calls.Wait()
		if a != b || a.Err() == nil {
			t.Fatalf("the contexts are the same: %v; the error is %v", a == b, a.Err())
		}
	}
}
