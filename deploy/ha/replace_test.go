package ha_test

import (
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func configOf(ctx *vertigo.Context) (config string) {
	_ = ctx.Config(&config) // none is ""
	return config
}

func TestReplaceChangesTheOptionsForGoodUnlessAStartFails(t *testing.T) {
	s := newSite(t)
	a, b := s.join(noPolling, ha.HandOverOnClose()), s.join(noPolling)
	testutil.Is(t, b.Replace(b.Ctx, "job"), ha.ErrNotDeployed)
	testutil.OK(t, a.deployJob(deploy.Config("one"), deploy.LoopGroup("g")))
	first := <-s.started
	testutil.OK(t, b.Replace(b.Ctx, "job", deploy.Config("two"), deploy.Worker()))
	second := <-s.started
	testutil.Equal(t, len(s.ended), 1)
	testutil.Equal(t, configOf(second)+second.Kind().String(), "twoworker")
	testutil.Equal(t, ha.Token(second), ha.Token(first))

	s.failures.Store(2)
	testutil.Says(t, b.Replace(b.Ctx, "job", deploy.Config("bad")), io.ErrNoProgress.Error(), a.id)
	testutil.Is(t, a.Replace(a.Ctx, "job", deploy.Config("bad")), io.ErrNoProgress)
	testutil.Says(t, b.Replace(b.Ctx, "job", deploy.Instances(0)), "instances")
	testutil.OK(t, second.Err())
	testutil.OK(t, b.deployJob(deploy.Config("two"), deploy.Worker()))

	a.In(second, func() { testutil.OK(t, a.Replace(second, "job", deploy.Serial())) })
	<-s.started
	testutil.OK(t, a.Close(t.Context()))
	moved := testutil.Receive(t, s.started)
	testutil.Equal(t, configOf(moved)+moved.Kind().String(), "twoworker")
	testutil.OK(t, b.deployJob(deploy.Config("two"), deploy.Worker(), deploy.Serial()))
}

func TestReplacementsTakeTurnsAndLeaveNoGap(t *testing.T) {
	s, address := newSite(t), eventbus.NewAddress[bool, string]("config")
	a, b := s.join(), s.join()
	a.register(t, "server", func(ctx *vertigo.Context) error {
		s.started <- ctx
		return testutil.Err(address.Consume(ctx, func(m eventbus.Message[bool, string]) { m.Reply(configOf(ctx)) }))
	})
	testutil.OK(t, a.Group.Deploy(a.Ctx, "server"))
	replacing, done := context.WithCancel(t.Context())
	var callers, client sync.WaitGroup
	client.Go(func() {
		for replacing.Err() == nil {
			testutil.Is(t, testutil.Err(address.Request(b.Ctx, true)), nil)
		}
	})
	for _, n := range []node{a, b, a, b} {
		callers.Go(func() { testutil.Is(t, n.Replace(n.Ctx, "server", deploy.Config("new")), nil) })
	}
	callers.Wait()
	done()
	client.Wait()
	testutil.Equal(t, len(s.started), 5)
	testutil.Equal(t, testutil.Must(address.Request(b.Ctx, true)), "new")
}

func TestAStartThatHangsDoesNotHoldUpLaterReplacements(t *testing.T) {
	n := newSite(t).join()
	n.register(t, "picky", func(ctx *vertigo.Context) error {
		if configOf(ctx) == "hang" {
			return vertigo.Sleep(ctx, time.Hour)
		}
		return nil
	})
	testutil.OK(t, n.Group.Deploy(n.Ctx, "picky"))
	testutil.Is(t, n.Replace(testutil.Within(t, n.Ctx, 300*time.Millisecond), "picky", deploy.Config("hang")), context.DeadlineExceeded)
	testutil.OK(t, n.Replace(n.Ctx, "picky", deploy.Config("fine")))
}

func TestReplaceMendsADeploymentThatNoNodeCanStart(t *testing.T) {
	s := newSite(t)
	a, b := s.join(noPolling, ha.HandOverOnClose()), s.join(noPolling)
	a.register(t, "picky", func(*vertigo.Context) error { return nil })
	b.register(t, "picky", func(ctx *vertigo.Context) error {
		if configOf(ctx) != "good" {
			return io.ErrNoProgress
		}
		return nil
	})
	testutil.OK(t, a.Group.Deploy(a.Ctx, "picky"))
	testutil.OK(t, a.Close(t.Context()))
	b.AwaitLog("will be started again")
	testutil.Is(t, b.Replace(b.Ctx, "picky", deploy.Config("bad")), io.ErrNoProgress)
	testutil.OK(t, b.Replace(b.Ctx, "picky", deploy.Config("good")))
	testutil.Equal(t, len(deploy.From(b.Ctx).List()), 1)
}

func TestReplaceFromTheDeploymentsOwnStartIsRefused(t *testing.T) {
	n := newSite(t).join()
	testutil.OK(t, deploy.From(n.Ctx).Register("eager", func() actor.Verticle {
		return startFunc(func(ctx *vertigo.Context) error { return n.Replace(ctx, "eager", deploy.Worker()) })
	}))
	testutil.Says(t, n.Group.Deploy(n.Ctx, "eager"), "from its Start")
}
