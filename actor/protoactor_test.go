package actor_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type receiving struct {
	ctx     *vertigo.Context
	receive func(*vertigo.Context, protoactor.Context)
}

func (v *receiving) Start(ctx *vertigo.Context) error { v.ctx = ctx; return nil }
func (v *receiving) Receive(c protoactor.Context)     { v.receive(v.ctx, c) }

func deployReceiver(r *testutil.Runtime, receive func(*vertigo.Context, protoactor.Context), opts ...deploy.Option) (*vertigo.Context, *deploy.Deployment) {
	v := &receiving{receive: receive}
	d := testutil.Must(deploy.Verticle(r.Ctx, func() *receiving { return v }, opts...))
	return v.ctx, d
}

// spy spawns a stock actor that records what it is sent, other than its own lifecycle.
func spy(system *protoactor.ActorSystem, onStart func(protoactor.Context)) (*protoactor.PID, *testutil.List[any]) {
	got := new(testutil.List[any])
	return system.Root.Spawn(protoactor.PropsFromFunc(func(c protoactor.Context) {
		if _, started := c.Message().(*protoactor.Started); !started {
			got.Add(c.Message())
		} else if onStart != nil {
			onStart(c)
		}
	})), got
}

func TestBusMessagesPostsAndPIDMessagesKeepOneOrder(t *testing.T) {
	for _, kind := range [][]deploy.Option{nil, {deploy.Worker()}} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			var got []int
			ctx, _ := deployReceiver(r, func(_ *vertigo.Context, c protoactor.Context) { got = append(got, c.Message().(int)) }, kind...)
			testutil.Must(other.Consume(ctx, func(e eventbus.Event[int]) { got = append(got, e.Body()) }))
			for i := 0; i < 3000; i += 3 {
				testutil.OK(t, other.Send(r.Ctx, i))
				testutil.OK(t, ctx.Post(func() { got = append(got, i+1) }))
				actor.System(ctx).Root.Send(actor.PID(ctx), i+2)
			}
			r.In(ctx, func() { testutil.Are(t, got, testutil.Count(3000)...) })
			testutil.Equal(t, actor.PID(r.Ctx), nil)
		})
	}
}

func TestStockActorsRequestFromAndWatchAVerticle(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := deployReceiver(r, func(ctx *vertigo.Context, c protoactor.Context) {
			testutil.Is(t, vertigo.Sleep(ctx, c.Message().(time.Duration)), nil)
			c.Respond(c.Message()) // other messages have come and gone meanwhile
		})
		system, pid := actor.System(ctx), actor.PID(ctx)
		_, slow := spy(system, func(c protoactor.Context) { c.Request(pid, time.Minute); c.Watch(pid) })
		_, quick := spy(system, func(c protoactor.Context) { c.Request(pid, time.Second) })
		synctest.Wait()
		testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, time.Hour)))
		synctest.Wait()
		testutil.Are(t, quick.All(), any(time.Second))
		testutil.Equal(t, slices.Contains(slow.All(), any(time.Minute)), true)
		testutil.Equal(t, slices.ContainsFunc(slow.All(), func(message any) bool {
			notice, ok := message.(*protoactor.Terminated)
			return ok && notice.Who.Equal(pid)
		}), true)

		system.Root.Send(pid, "late")
		testutil.Equal(t, r.Dead.All()[0].Body, "late")
	})
}

func TestAVerticleWatchesAStockActorAndIsStoppedByOne(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var got testutil.List[string]
		ctx, d := deployReceiver(r, func(_ *vertigo.Context, c protoactor.Context) {
			if pid, ok := c.Message().(*protoactor.PID); ok {
				c.Watch(pid)
				c.Stop(pid)
			}
			got.Add(fmt.Sprintf("%T", c.Message()))
		})
		system := actor.System(ctx)
		stock, _ := spy(system, nil)
		system.Root.Send(actor.PID(ctx), &protoactor.Stopping{}) // only a message, when a user sends it
		system.Root.Send(actor.PID(ctx), stock)
		synctest.Wait()
		system.Root.Poison(actor.PID(ctx))
		<-d.Done()
		testutil.Are(t, got.All(), "*actor.Stopping", "*actor.PID", "*actor.Terminated")
	})
}

func TestWithoutReceiveAMessageToThePIDIsRefused(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance()
		_, got := spy(actor.System(ctx), func(c protoactor.Context) { c.Request(actor.PID(ctx), "hello") })
		synctest.Wait()
		testutil.Equal(t, fmt.Sprintf("%T", got.All()[0]), "*actor.DeadLetterResponse")
		testutil.Says(t, r.Dead.All()[0].Reason, "no Receive")
	})
}

func TestAnAdoptedActorLivesItsUsualLife(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var got testutil.List[string]
		var self atomic.Pointer[protoactor.PID]
		var childrenStopped atomic.Int32
		child := protoactor.PropsFromFunc(func(c protoactor.Context) {
			if _, ok := c.Message().(*protoactor.Stopped); ok {
				childrenStopped.Add(1)
			}
		})
		stock := protoactor.ReceiveFunc(func(c protoactor.Context) {
			switch message := c.Message().(type) {
			case *protoactor.Started:
				self.Store(c.Self())
				c.Spawn(child)
				testutil.Equal(t, vertigo.OnLoop(), kind == nil)
			case *protoactor.Terminated:
				return
			case error:
				panic(message)
			}
			got.Add(fmt.Sprintf("%T", c.Message()))
		})
		d := testutil.Must(deploy.Verticle(r.Ctx, func() actor.Verticle { return actor.Adopt(receiveFunc(stock)) },
			append(kind, deploy.Supervise(actor.Restart(1, time.Minute)))...))
		for _, message := range []any{1, io.EOF, "after"} {
			actor.System(r.Ctx).Root.Send(self.Load(), message)
		}
		time.Sleep(time.Second)
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Are(t, got.All(), "*actor.Started", "int", "*actor.Restarting", "*actor.Started", "string", "*actor.Stopping", "*actor.Stopped")
		testutil.Equal(t, childrenStopped.Load(), 2)
	})
}

type receiveFunc func(protoactor.Context)

func (f receiveFunc) Receive(c protoactor.Context) { f(c) }

func TestRuntimesJoinTheCallersSystem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := protoactor.NewActorSystem(protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
			return slog.New(slog.DiscardHandler)
		}))
		a, b := testutil.New(t, actor.WithSystem(system)), testutil.New(t, actor.WithSystem(system))
		first, _ := a.Instance()
		second, _ := b.Instance()
		testutil.Equal(t, actor.System(first), system)
		testutil.Equal(t, actor.PID(first).Equal(actor.PID(second)), false)
		testutil.OK(t, errors.Join(a.Close(t.Context()), b.Close(t.Context())))
		testutil.Equal(t, system.IsStopped(), false)
	})
}
