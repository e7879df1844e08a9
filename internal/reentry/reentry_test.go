package reentry_test

import (
	"sync"
	"testing"

	"github.com/vertigo/vertigo/internal/reentry"
)

func TestAGuardCountsEachGoroutinesOwnCalls(t *testing.T) {
	guard := reentry.NewGuard[string]()
	enter := func(key string, wantDepth, wantSame int) {
		if depth, same := guard.Enter(key); depth != wantDepth || same != wantSame {
			t.Errorf("entering %q gave %d and %d, want %d and %d", key, depth, same, wantDepth, wantSame)
		}
	}
	enter("a", 0, 0)
	enter("b", 1, 0)
	var other sync.WaitGroup
	other.Go(func() { enter("a", 0, 0) })
	other.Wait()
	enter("a", 2, 1)
	for range 3 {
		guard.Leave()
	}
	enter("a", 0, 0)
}
