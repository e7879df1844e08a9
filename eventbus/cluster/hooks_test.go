package cluster_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestGoexitInACodecOrADeadLetterHookCostsOnlyItsMessage(t *testing.T) {
	a, b := pair(t, cluster.WithCodec("celsius", func(c celsius) ([]byte, error) {
		if c.degrees == 1 {
			runtime.Goexit()
		}
		return nil, nil
	}, func([]byte) (celsius, error) {
		runtime.Goexit()
		return celsius{}, nil
	}))
	eventbus.From(b.Ctx).OnDeadLetter(func(eventbus.DeadLetter) { runtime.Goexit() })
	got, fatal := collect(b), eventbus.NewAddress[celsius, celsius]("fatal")
	testutil.Is(t, testutil.Err(echoes(a, b, "fatal", celsius{})), eventbus.ErrType)
	testutil.Is(t, fatal.Send(a.Ctx, celsius{1}), eventbus.ErrType)
	for n := range 10 {
		testutil.OK(t, fatal.Send(a.Ctx, celsius{}))
		testutil.OK(t, numbers.Send(a.Ctx, n))
	}
	for n := range 10 {
		testutil.Equal(t, testutil.Receive(t, got), n)
	}
	testutil.Equal(t, b.Dead.Len(), 10)
	testutil.Equal(t, b.link.Stats().MissedFrames, 0)
}

func TestAnInterceptorThatFailsOnAnotherNodesMessage(t *testing.T) {
	for name, fault := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		a, b := pair(t)
		collect(b)
		eventbus.From(b.Ctx).InterceptInbound(func(context.Context, *eventbus.Delivery) error {
			fault()
			return nil
		})
		_, err := echoes(a, b, "echo", 1)
		testutil.Says(t, err, name)
		testutil.Equal(t, delivered(err), false)
		testutil.OK(t, numbers.Send(a.Ctx, 1))
		letter := b.Dead.Await(t, "a dead letter", func(letter eventbus.DeadLetter) bool { return letter.Body == 1 })
		testutil.Says(t, letter.Reason, name)
	}
}
