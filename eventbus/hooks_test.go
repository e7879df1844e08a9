package eventbus_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// eachFault runs test with a function that panics, and with one that ends its goroutine. Each has its name in its error.
func eachFault(t *testing.T, test func(t *testing.T, r *testutil.Runtime, name string, fault func())) {
	for name, fault := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { test(t, r, name, fault) })
		})
	}
}

func TestAMessageWhoseInboundInterceptorFailsIsNotHandled(t *testing.T) {
	for _, policy := range []deploy.Option{deploy.Supervise(actor.Resume()), deploy.Supervise(actor.Restart(5, time.Minute))} {
		eachFault(t, func(t *testing.T, r *testutil.Runtime, name string, fault func()) {
			r.Deploy(func(ctx *vertigo.Context) error {
				return testutil.Err(double.Handle(ctx, func(_ context.Context, n int) (int, error) { return 2 * n, nil }, eventbus.MaxInFlight(1)))
			}, policy)
			eventbus.From(r.Ctx).InterceptInbound(func(_ context.Context, d *eventbus.Delivery) error {
				if d.Body() == 1 {
					fault()
				}
				return nil
			})
			testutil.OK(t, double.Send(r.Ctx, 1))
			_, err := double.Request(r.Ctx, 1)
			testutil.Says(t, err, name)
			testutil.Equal(t, delivered(err), false)
			testutil.Equal(t, testutil.Must(double.Request(r.Ctx, 2)), 4)
			synctest.Wait()

			a := testutil.Must(inspect.Take(r.Ctx)).Addresses[0]
			testutil.Are(t, []uint64{a.Handled, a.Refused, a.DeadLetters, uint64(a.Backlog)}, 1, 1, 1, 0)
			testutil.Says(t, r.Dead.All()[0].Reason, name)
			testutil.Equal(t, r.Panics.Len(), 2)
		})
	}
}

func TestAFailingInterceptorGivesOutsideCodeAnError(t *testing.T) {
	eachFault(t, func(t *testing.T, r *testutil.Runtime, name string, fault func()) {
		ctx, _ := r.Instance()
		testutil.Must(double.Handle(ctx, func(_ context.Context, n int) (int, error) { return 2 * n, nil }))
		bus := eventbus.From(r.Ctx)
		for _, add := range []func(eventbus.Interceptor) func(){bus.InterceptOutbound, bus.InterceptInbound} {
			for _, way := range []eventbus.Way{eventbus.Requested, eventbus.Replied} {
				remove := add(func(_ context.Context, d *eventbus.Delivery) error {
					if d.Way() == way {
						fault()
					}
					return nil
				})
				testutil.Says(t, testutil.Err(double.Request(r.Ctx, 1)), name)
				remove()
			}
		}
		synctest.Wait()
		testutil.Equal(t, r.Panics.Len(), 4)
	})
}

func TestAFailingDeadLetterHookStopsNothing(t *testing.T) {
	for name, discard := range map[string]func(*testutil.Runtime, *vertigo.Context, *eventbus.Consumer) error{
		"Close":   func(*testutil.Runtime, *vertigo.Context, *eventbus.Consumer) error { return nil },
		"outside": func(_ *testutil.Runtime, _ *vertigo.Context, c *eventbus.Consumer) error { return c.Close() },
		"task": func(r *testutil.Runtime, ctx *vertigo.Context, c *eventbus.Consumer) error {
			err := errors.New("the task was ended")
			r.In(ctx, func() { err = c.Close() })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachFault(t, func(t *testing.T, r *testutil.Runtime, name string, fault func()) {
				var later testutil.List[any]
				eventbus.From(r.Ctx).OnDeadLetter(func(eventbus.DeadLetter) { fault() })
				eventbus.From(r.Ctx).OnDeadLetter(func(letter eventbus.DeadLetter) { later.Add(letter.Body) })
				ctx, _ := r.Instance()
				consumer := testutil.Must(double.Consume(ctx, func(eventbus.Message[int, int]) {}))
				consumer.Pause()
				for n := range 3 {
					testutil.OK(t, double.Send(r.Ctx, n))
				}
				waiting := double.RequestAsync(r.Ctx, 3) // so that Close itself discards the backlog
				synctest.Wait()
				testutil.OK(t, discard(r, ctx, consumer))
				testutil.OK(t, r.Close(context.Background()))
				testutil.Is(t, testutil.Err(waiting.Await(context.Background())), eventbus.ErrGone)
				testutil.Are(t, later.All(), 0, 1, 2)
				testutil.Equal(t, r.Panics.Len(), 3)
				testutil.Says(t, r.Panics.All()[0], name)
			})
		})
	}
}

// exitOn returns an interceptor that ends its goroutine for the messages that travel in one way.
func exitOn(way eventbus.Way) eventbus.Interceptor {
	return func(_ context.Context, d *eventbus.Delivery) error {
		if d.Way() == way {
			runtime.Goexit()
		}
		return nil
	}
}

func TestAMessageWhoseInterceptorEndsTheSendingTaskCountsAsRefused(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance()
		testutil.Must(double.Consume(ctx, func(eventbus.Message[int, int]) { t.Error("the message was handled") }))
		for _, way := range []eventbus.Way{eventbus.Sent, eventbus.Published, eventbus.Requested} {
			eventbus.From(ctx).InterceptOutbound(exitOn(way))
		}
		for _, send := range []func(){
			func() { _ = double.Send(ctx, 1) },
			func() { _ = double.SendWait(ctx, 1) },
			func() { _ = double.Publish(ctx, 1) },
			func() { _, _ = double.Request(ctx, 1) },
			func() { double.RequestAsync(ctx, 1) },
		} {
			testutil.OK(t, ctx.Post(send))
		}
		synctest.Wait()
		testutil.Equal(t, testutil.Must(inspect.Take(r.Ctx)).Addresses[0].Refused, 5)
		testutil.Equal(t, r.Panics.Len(), 5)
	})
}

func TestARequestFailsAtOnceIfAnInterceptorEndsTheTaskOfItsLaterReply(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance()
		testutil.Must(double.Consume(ctx, func(m eventbus.Message[int, int]) { ctx.After(time.Second, func() { m.Reply(2) }) }))
		eventbus.From(ctx).InterceptOutbound(exitOn(eventbus.Replied))
		testutil.Takes(t, time.Second, func() { testutil.Says(t, testutil.Err(double.Request(r.Ctx, 1)), "Goexit") })
	})
}

func TestBothSidesHearOfAnInterceptorThatEndsTheTaskThatTakesAReply(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance()
		answered := make(chan error, 1)
		testutil.Must(double.Consume(ctx, func(m eventbus.Message[int, int]) {
			if m.Body() == 1 {
				m.Reply(2)
				return
			}
			answered <- testutil.Err(m.Converse(4))
		}))
		eventbus.From(ctx).InterceptInbound(exitOn(eventbus.Replied))
		testutil.Takes(t, 0, func() {
			testutil.Says(t, testutil.Err(double.RequestAsync(ctx, 1).Await(r.Ctx)), "Goexit")
			testutil.OK(t, ctx.Post(func() { _, _ = double.Converse(ctx, 2) }))
			testutil.Says(t, testutil.Receive(t, answered), "Goexit")
		})
	})
}

func TestAnUnknownWayHasAName(t *testing.T) { testutil.Equal(t, eventbus.Way(9).String(), "Way(9)") }
