package stopping_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAStuckStepLeavesTimeToTheNextAndIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := stopping.NewRequest(testutil.Within(t, t.Context(), 16*time.Second))
		defer req.Release()
		for _, share := range []time.Duration{12 * time.Second, 3 * time.Second} {
			step, end := req.Step(true)
			testutil.Takes(t, share, func() { <-step.Context.Done() })
			step.Record("a hook")
			end()
		}
		testutil.Takes(t, time.Second+stopping.Grace, func() { <-req.GraceContext.Done() })
		testutil.Is(t, req.Err(), context.DeadlineExceeded)
		testutil.Says(t, req.Err(), "stuck: a hook")
	})
}

func TestALaterRequestBringsTheDeadlineForward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, later := stopping.NewRequest(t.Context()), stopping.NewRequest(testutil.Within(t, t.Context(), time.Second))
		defer first.Release()
		defer later.Release()
		defer first.AlsoBoundBy(later)()
		testutil.Takes(t, time.Second, func() { <-first.Context.Done() })
		testutil.OK(t, later.Err())
		first.Record("a task")
		testutil.Says(t, later.Err(), "a task")
	})
}
