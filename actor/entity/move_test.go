package entity_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// The moment between a host's retirement and its successor's first call has no wait in it, so only real threads meet it.
func TestNoRequestIsRefusedWhileTheHostIsReplaced(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		var over atomic.Bool
		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := 0; !over.Load(); i++ {
					if _, err := f.read.Request(f.Ctx, strconv.Itoa(caller+i%128), struct{}{}); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		for range 100 {
			testutil.OK(t, f.replace(d, f.host(nil)))
		}
		over.Store(true)
		callers.Wait()
	})
}

func TestAStopFinishesARequestThatNeedsTheVerticlesOtherKind(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		other := volatileJournals
		d := f.Deploy(func(ctx *vertigo.Context) error {
			testutil.OK(t, other.host(nil)(ctx))
			return f.host(func(turn *journalTurn, line string) error {
				testutil.OK(t, sleeper(turn, line))
				return testutil.Err(other.add.Request(turn, "b", line))
			})(ctx)
		})
		first := f.begin("a", "1s")
		late := make(chan error)
		time.AfterFunc(500*time.Millisecond, func() { late <- f.try("a", "2s") }) // accepted as the stop waits for the first
		testutil.OK(t, d.Undeploy(context.Background()))
		testutil.OK(t, f.outcome(first))
		testutil.OK(t, <-late)
	})
}
