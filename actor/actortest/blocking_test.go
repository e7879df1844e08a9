package actortest_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type sleeper struct{}

func (*sleeper) Start(ctx *vertigo.Context) error {
	for range 3 {
		ctx.After(time.Second, func() { time.Sleep(time.Second) })
	}
	ctx.After(time.Minute, func() { <-time.After(time.Second) })
	return nil
}

func TestBlockingALoopIsLoggedOnceAndFailsOnRequest(t *testing.T) {
	if scenario := os.Getenv(scenarioVariable); scenario != "" {
		actortest.Explore(t, 20, func(_ *testing.T, k *actortest.Kit) {
			if scenario == "strict" {
				k.FailOnBlocking()
			}
			k.Deploy(&sleeper{})
			k.Advance(time.Hour)
		})
		t.Fatal("every schedule passed") // and so the log is shown
	}
	const sleeps = "actortest_test.sleeper blocks its event loop in time.Sleep, at blocking_test.go:"
	output := runAlone(t, t.Name(), "lenient", 1)
	testutil.Has(t, output, "every schedule passed", "in chan receive, at blocking_test.go:")
	testutil.Equal(t, strings.Count(output, sleeps), 1)

	output = runAlone(t, t.Name(), "strict", 1)
	testutil.Has(t, output, sleeps, "VERTIGO_SEED=1")
}

func TestWaitsWorkersAndBlockingFunctionsBlockNoLoop(t *testing.T) {
	actortest.Explore(t, 20, func(_ *testing.T, k *actortest.Kit) {
		k.FailOnBlocking()
		k.Deploy(&sleeper{}, deploy.Worker())
		k.Deploy(&sleeper{}, deploy.MultiThreadedWorker())
		deployHandler(k, func(ctx *vertigo.Context) {
			_ = vertigo.Sleep(ctx, time.Second)
			_, _ = future.Blocking(ctx, func(context.Context) (int, error) { time.Sleep(time.Second); return 0, nil }).Await(ctx)
		})
		time.Sleep(time.Hour)
	})
}

type idler struct{ timeouts int }

func (i *idler) Receive(c protoactor.Context) {
	switch c.Message().(type) {
	case *protoactor.ReceiveTimeout:
		i.timeouts++
		c.SetReceiveTimeout(time.Minute)
	case *protoactor.Started:
		c.SetReceiveTimeout(time.Minute)
	}
}

func TestAReceiveTimeoutKeepsVirtualTime(t *testing.T) {
	actortest.Explore(t, 20, func(t *testing.T, k *actortest.Kit) {
		stock := &idler{}
		k.Deploy(actor.Adopt(stock))
		k.Advance(3 * time.Minute)
		testutil.Equal(t, stock.timeouts, 3)
	})
}
