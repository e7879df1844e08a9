package context_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestTimersFireOnTimeAndInOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var fired testutil.List[string]
		start := time.Now()
		for i, d := range []time.Duration{3 * time.Second, time.Second, time.Second, -time.Second} {
			r.Ctx.After(d, func() { fired.Add(fmt.Sprint(i, " ", time.Since(start), " ", r.Ctx.InTask())) })
		}
		stopped := r.Ctx.After(2*time.Second, func() { fired.Add("stopped") })
		testutil.Are(t, []bool{stopped.Stop(), stopped.Stop()}, true, false)
		time.Sleep(time.Minute)
		testutil.Are(t, fired.All(), "3 0s true", "1 1s true", "2 1s true", "0 3s true")
	})
}

func TestStopAgainstFiring(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for range 3000 {
			var ran atomic.Bool
			timer := r.Ctx.After(time.Millisecond, func() { ran.Store(true) })
			time.Sleep(time.Millisecond)
			stopped := timer.Stop()
			synctest.Wait()
			testutil.Equal(t, stopped, !ran.Load())
		}
	})
}

func TestEveryKeepsItsRateAndSkipsTicksWhileBusy(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		var ticks testutil.List[time.Duration]
		var ticker atomic.Pointer[context.Timer]
		start := time.Now()
		ticker.Store(ctx.Every(time.Second, func() {
			ticks.Add(time.Since(start) / time.Second)
			switch ticks.Len() {
			case 1:
				testutil.Is(t, context.Sleep(ctx, 2500*time.Millisecond), nil)
			case 2:
				panic("it goes on ticking")
			case 3:
				testutil.Equal(t, ticker.Load().Stop(), true)
			}
		}))
		time.Sleep(time.Minute)
		testutil.Are(t, ticks.All(), 1, 4, 5)
		testutil.Panics(t, func() { ctx.Every(0, func() {}) })
	})
}

func TestTimersEndWithTheirInstance(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		never := func() { t.Error("it fired after the undeploy") }
		once, ticker := ctx.After(time.Second, never), ctx.Every(time.Second, never)
		testutil.OK(t, d.Undeploy(r.Ctx))
		time.Sleep(time.Minute)
		testutil.Equal(t, once.Stop() || ticker.Stop(), false)
	})
}
