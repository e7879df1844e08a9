package actor_test

import (
	"fmt"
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

// selfAnswering is an AutoRespond message that takes that long to handle.
type selfAnswering time.Duration

func (selfAnswering) GetAutoResponse(c protoactor.Context) any { return fmt.Sprint(c.Message()) }

func ask(ctx *vertigo.Context, message any) *testutil.List[any] {
	_, got := spy(actor.System(ctx), func(c protoactor.Context) { c.Request(actor.PID(ctx), message) })
	synctest.Wait()
	return got
}

func TestAnAutoResponseGoesToItsOwnSenderAfterAWait(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := deployReceiver(r, func(ctx *vertigo.Context, c protoactor.Context) {
			_ = vertigo.Sleep(ctx, time.Duration(c.Message().(selfAnswering)))
		}, kind...)
		a, b := ask(ctx, selfAnswering(1)), ask(ctx, selfAnswering(2))
		time.Sleep(time.Second)
		testutil.Are(t, a.All(), "1")
		testutil.Are(t, b.All(), "2")
	})
}

func TestForwardReenterAndReceiveKeepTheirMessageAcrossAWait(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		echo := actor.System(r.Ctx).Root.Spawn(protoactor.PropsFromFunc(func(c protoactor.Context) {
			if c.Sender() != nil {
				c.Respond(c.Message())
			}
		}))
		ctx, d := deployReceiver(r, func(ctx *vertigo.Context, c protoactor.Context) {
			_ = vertigo.Sleep(ctx, time.Second)
			switch c.Message() {
			case "forward":
				c.Forward(echo)
			case "reenter":
				c.ReenterAfter(c.RequestFuture(echo, "ed", time.Second), func(result any, _ error) {
					testutil.OK(t, vertigo.Sleep(ctx, time.Second))
					c.Respond(fmt.Sprint(c.Message(), result))
				})
			case "too late":
				c.ReenterAfter(protoactor.NewFuture(c.ActorSystem(), time.Minute), func(any, error) { t.Error("it ran after the end") })
			case "receive":
				c.Receive(&protoactor.MessageEnvelope{Message: &protoactor.Stopping{}, Sender: c.Sender()})
			default:
				c.Respond(fmt.Sprintf("%T", c.Message()))
			}
		})
		a, b, c, _ := ask(ctx, "forward"), ask(ctx, "reenter"), ask(ctx, "receive"), ask(ctx, "too late")
		time.Sleep(10 * time.Second)
		testutil.Are(t, a.All(), "forward")
		testutil.Are(t, b.All(), "reentered")
		testutil.Are(t, c.All(), "*actor.Stopping")
		testutil.OK(t, d.Undeploy(r.Ctx))
		time.Sleep(time.Minute)
	})
}

func TestStashedMessagesComeAgainWithTheirSenders(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var handled testutil.List[any]
		seen := map[any]int{}
		ctx, d := deployReceiver(r, func(ctx *vertigo.Context, c protoactor.Context) {
			seen[c.Message()]++
			switch first := seen[c.Message()] == 1; {
			case c.Message() == "crash" && seen["crash"] <= 2: // the second time cuts a replay short
				c.Stash()
				panic("boom")
			case first && c.Message() != "backlog":
				_ = vertigo.Sleep(ctx, time.Second)
				c.Stash()
			default:
				handled.Add(c.Message())
				c.Respond(c.Message())
			}
		}, append(kind, deploy.Supervise(actor.Restart(2, time.Hour)))...)
		a := ask(ctx, "a")
		time.Sleep(time.Millisecond)
		b := ask(ctx, "b")
		time.Sleep(time.Minute)
		crash, _ := ask(ctx, "crash"), ask(ctx, "backlog")
		time.Sleep(time.Minute)
		testutil.Are(t, handled.All(), "crash", "b", "a", "backlog")
		testutil.Are(t, a.All(), "a")
		testutil.Are(t, b.All(), "b")
		testutil.Are(t, crash.All(), "crash")
		testutil.Equal(t, len(r.Dead.All()), 0)

		ask(ctx, "left")
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Equal(t, r.Dead.All()[0].Body, "left")
	})
}

type quiet struct{}

func (quiet) NotInfluenceReceiveTimeout() {}

func TestAReceiveTimeoutIsResetOnlyByMessagesToThePID(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var ctx *vertigo.Context
		var fired testutil.List[time.Duration]
		var began time.Time
		d := testutil.Must(deploy.Verticle(r.Ctx, func() actor.Verticle {
			return actor.Adopt(receiveFunc(func(c protoactor.Context) {
				switch message := c.Message().(type) {
				case *protoactor.Started:
					if ctx == nil {
						ctx, began = vertigo.Current(), time.Now()
						ctx.Every(3*time.Second, func() { _ = other.Send(ctx, 1) }) // none is on its way at the crash
						testutil.Must(other.Consume(ctx, func(eventbus.Event[int]) {}))
						c.SetReceiveTimeout(10 * time.Second)
					}
				case *protoactor.ReceiveTimeout:
					testutil.Equal(t, c.ReceiveTimeout(), 0)
					testutil.Equal(t, vertigo.Current().InTask(), true)
					fired.Add(time.Since(began))
				case time.Duration:
					c.SetReceiveTimeout(message)
				case int:
					_ = vertigo.Sleep(ctx, time.Duration(message)*time.Second)
				case bool:
					c.CancelReceiveTimeout()
				case string:
					panic(message)
				}
			}))
		}, append(kind, deploy.Supervise(actor.Restart(1, time.Hour)))...))
		const s = time.Second
		for _, step := range []struct {
			at      time.Duration
			message any
		}{
			{100 * s, 10 * s}, {105 * s, 0}, {110 * s, quiet{}},
			{200 * s, 10 * s}, {201 * s, 30}, {202 * s, 0}, // it stands still while any message is handled
			{300 * s, 10 * s}, {301 * s, false},
			{400 * s, 10 * s}, {401 * s, "crash"},
			{500 * s, 10 * s},
			{600 * s, 10 * s},
		} {
			time.Sleep(step.at - time.Since(began))
			actor.System(ctx).Root.Send(actor.PID(ctx), step.message)
		}
		testutil.OK(t, d.Undeploy(r.Ctx))
		time.Sleep(time.Minute)
		testutil.Are(t, fired.All(), 10*s, 115*s, 241*s, 510*s)
		testutil.Equal(t, len(r.Dead.All()), 1) // the crash
	})
}
