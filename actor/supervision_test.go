package actor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	work  = eventbus.NewAddress[int, int]("work")
	other = eventbus.NewTopic[int]("other")
)

const poison = -1

// crasher panics on poison, and records each of its lives.
type crasher struct {
	events *testutil.List[string]
	life   int
	start  func(*vertigo.Context, int) error
}

func (c *crasher) note(what any) { c.events.Add(fmt.Sprint(c.life, ":", what)) }

func (c *crasher) Start(ctx *vertigo.Context) error {
	ctx.OnClose(func(context.Context) error { c.note("close"); return nil })
	testutil.Must(work.Handle(ctx, func(_ context.Context, n int) (int, error) {
		if n == poison {
			panic(io.EOF)
		}
		c.note(n)
		return c.life, nil
	}))
	if c.start == nil {
		return nil
	}
	return c.start(ctx, c.life)
}

func (c *crasher) Stop(context.Context) error {
	c.note("stop")
	return nil
}

func deployCrasher(ctx context.Context, policy actor.Policy, start func(*vertigo.Context, int) error, opts ...deploy.Option) (*deploy.Deployment, *testutil.List[string]) {
	events, lives := new(testutil.List[string]), 0
	return testutil.Must(deploy.Verticle(ctx, func() *crasher {
		lives++
		return &crasher{events, lives, start}
	}, append(opts, deploy.Supervise(policy))...)), events
}

func send(t *testing.T, r *testutil.Runtime, bodies ...int) {
	t.Helper()
	for _, n := range bodies {
		testutil.OK(t, work.Send(r.Ctx, n))
	}
}

func TestResumeKeepsTheState(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		deployCrasher(r.Ctx, actor.Resume(), nil)
		send(t, r, poison)
		testutil.Equal(t, testutil.Must(work.Request(r.Ctx, 1)), 1)
		testutil.Equal(t, r.Panics.Len()+10*r.Dead.Len(), 1)
	})
}

func TestARestartKeepsThePIDAndTheMailbox(t *testing.T) {
	for _, kind := range [][]deploy.Option{nil, {deploy.Worker()}} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			var contexts testutil.List[*vertigo.Context]
			var events *testutil.List[string]
			_, events = deployCrasher(r.Ctx, actor.Restart(3, time.Minute), func(ctx *vertigo.Context, life int) error {
				contexts.Add(ctx)
				ctx.Spawn(func(work context.Context) error { return vertigo.Sleep(work, time.Hour) })
				if life == 1 {
					testutil.Must(eventbus.NewTopic[int]("unclaimed").Consume(ctx, func(eventbus.Event[int]) { t.Error("handled") }))
				}
				return testutil.Err(other.Consume(ctx, func(e eventbus.Event[int]) { events.Add(fmt.Sprint("other:", e.Body())) }))
			}, kind...)
			send(t, r, 1, poison, 2)
			testutil.OK(t, other.Send(r.Ctx, 3))
			synctest.Wait() // it is now in the gap
			send(t, r, 4)
			testutil.OK(t, eventbus.NewTopic[int]("unclaimed").Send(r.Ctx, 9))
			testutil.Takes(t, 10*time.Millisecond, func() { testutil.Equal(t, testutil.Must(work.Request(r.Ctx, 5)), 2) })

			testutil.Are(t, events.All(), "1:1", "1:close", "2:2", "other:3", "2:4", "2:5")
			old, fresh := contexts.All()[0], contexts.All()[1]
			testutil.Equal(t, actor.PID(old), actor.PID(fresh))
			testutil.Are(t, []error{old.Err(), fresh.Err()}, context.Canceled, nil)
			dead := r.Dead.All()
			testutil.Are(t, []any{len(dead), dead[0].Body, dead[1].Body}, 2, poison, 9)
			testutil.Is(t, dead[0].Reason, io.EOF)
		})
	}
}

func TestBackOffDoublesUpToTheLimitWithinTheWindow(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		d, events := deployCrasher(r.Ctx, actor.Restart(3, time.Minute), nil, kind...)
		crashFor := func(milliseconds int) {
			t.Helper()
			testutil.Is(t, testutil.Err(work.Request(r.Ctx, poison)), io.EOF)
			synctest.Wait()
			testutil.Takes(t, time.Duration(milliseconds)*time.Millisecond, func() { testutil.Must(work.Request(r.Ctx, 0)) })
		}
		crashFor(10)
		crashFor(20)
		time.Sleep(time.Minute)
		crashFor(10)
		crashFor(20)
		crashFor(40)

		send(t, r, poison)
		testutil.Takes(t, 0, func() { <-d.Done() })
		testutil.Is(t, d.Err(), io.EOF)
		testutil.Are(t, events.All()[events.Len()-2:], "6:stop", "6:close")
	}, vertigo.WithWorkers(2))
}

func TestAStoppedInstanceFailsWhatItHeld(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		d, events := deployCrasher(r.Ctx, actor.Stop(), nil, deploy.LoopGroup("g"))
		sameLoop, _ := r.Instance(deploy.LoopGroup("g"))
		r.In(sameLoop, func() {
			send(t, r, poison, 1)
			testutil.Takes(t, 0, func() { testutil.Is(t, testutil.Err(work.Request(sameLoop, 2)), eventbus.ErrGone) })
		})
		<-d.Done()
		testutil.Are(t, events.All(), "1:stop", "1:close")
		testutil.Equal(t, r.Dead.Len(), 2)
	})
}

func TestAFailedStartOnRestartIsAnotherFailure(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		deployCrasher(r.Ctx, actor.Restart(3, time.Minute), func(_ *vertigo.Context, life int) error {
			if life == 3 {
				runtime.Goexit()
			}
			return map[int]error{2: io.ErrClosedPipe}[life]
		})
		send(t, r, poison)
		testutil.Takes(t, 70*time.Millisecond, func() { testutil.Equal(t, testutil.Must(work.Request(r.Ctx, 0)), 4) })
		testutil.Equal(t, r.Panics.Len(), 3)
	})
}

func TestAStopDuringCrashesStillHandlesTheBacklog(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		d, events := deployCrasher(r.Ctx, actor.Restart(5, time.Minute), nil)
		send(t, r, poison, 1, poison, 2, poison, 3)
		testutil.Takes(t, 0, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Are(t, events.All(), "1:close", "2:1", "2:close", "3:2", "3:close", "4:3", "4:stop", "4:close")
		testutil.OK(t, d.Err())
	})
}

func TestAPausedBacklogPassesToTheNextLife(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var got testutil.List[int]
		deployCrasher(r.Ctx, actor.Restart(1, time.Minute), func(ctx *vertigo.Context, life int) error {
			consumer := testutil.Must(other.Consume(ctx, func(e eventbus.Event[int]) { got.Add(e.Body()) }))
			ctx.OnClose(func(context.Context) error { return consumer.Close() }) // which must not close the heir
			if life == 1 {
				consumer.Pause()
			}
			return nil
		})
		testutil.OK(t, errors.Join(other.Send(r.Ctx, 1), other.Send(r.Ctx, 2), work.Send(r.Ctx, poison), other.Send(r.Ctx, 3)))
		time.Sleep(time.Second)
		testutil.Are(t, got.All(), 1, 2, 3)
	})
}

func TestEscalationRestartsTheParentAndItsChildren(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var children testutil.List[*deploy.Deployment]
		r.Deploy(func(ctx *vertigo.Context) error {
			child, _ := deployCrasher(ctx, actor.Escalate(), nil)
			children.Add(child)
			return nil
		}, deploy.Supervise(actor.Restart(1, time.Minute)))
		send(t, r, poison)
		time.Sleep(time.Second)
		testutil.Is(t, children.All()[0].Err(), io.EOF)
		testutil.Equal(t, testutil.Must(work.Request(r.Ctx, 0)), 1)

		send(t, r, poison)
		time.Sleep(time.Second)
		testutil.Are(t, deploy.From(r.Ctx).List())
		testutil.Equal(t, r.Panics.Len(), 2)
	})
}
