package deploy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	jobs = eventbus.NewTopic[int]("jobs")
	ask  = eventbus.NewAddress[int, string]("ask")
)

func TestAStopGoesThroughItsPhasesInOrder(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var events testutil.List[string]
		audit := eventbus.NewAddress[string, bool]("audit")
		testutil.Must(audit.Handle(r.Ctx, func(_ context.Context, note string) (bool, error) { events.Add(note); return true, nil }))
		d := testutil.Must(scripted{"parent", &events, func(ctx *vertigo.Context) error {
			ctx.Every(time.Second, func() { events.Add("tick") })
			ctx.Go(func(work context.Context) error { <-work.Done(); events.Add("background joined"); return nil })
			testutil.Is(t, ctx.Post(func() { _ = vertigo.Sleep(ctx, time.Hour); events.Add("task returned") }), nil)
			testutil.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) {
				testutil.Is(t, vertigo.Sleep(ctx, time.Minute), nil)
				events.Add(fmt.Sprint("job ", e.Body()))
			}))
			return testutil.Err(scripted{name: "child", events: &events, stop: func(ctx context.Context) error {
				return jobs.Send(ctx, 2) // the parent's consumers still work
			}}.deploy(ctx))
		}, func(ctx context.Context) error {
			testutil.Is(t, jobs.Send(ctx, 3), eventbus.ErrNoHandlers)
			return testutil.Err(audit.Request(ctx, "Stop's request"))
		}}.deploy(r.Ctx, kind...))
		testutil.OK(t, jobs.Send(r.Ctx, 1))
		testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, time.Hour)))
		testutil.Are(t, events.All()[2:], "background joined", "job 1", "stop child", "close child", "job 2",
			"stop parent", "Stop's request", "task returned", "close parent")
	})
}

func TestAPipelineInAnyOrderLosesNothingAtClose(t *testing.T) {
	stage := func(i int) eventbus.Topic[int] { return eventbus.NewTopic[int](strconv.Itoa(i)) }
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
			var arrived atomic.Int64
			for _, i := range order {
				r.Deploy(func(ctx *vertigo.Context) error {
					return testutil.Err(stage(i).Consume(ctx, func(e eventbus.Event[int]) {
						testutil.Is(t, vertigo.Sleep(ctx, 10*time.Millisecond), nil)
						if i == 2 {
							arrived.Add(1)
							return
						}
						testutil.Is(t, ctx.Post(func() { testutil.Is(t, stage(i+1).Send(ctx, e.Body()), nil) }), nil)
					}, eventbus.MaxInFlight(1)))
				}, kind...)
			}
			for i := range 100 {
				testutil.OK(t, stage(0).Send(r.Ctx, i))
			}
			testutil.OK(t, r.Close(t.Context()))
			testutil.Equal(t, arrived.Load(), 100)
		})
	}
}

func TestCloseUndeploysInReverseAndASecondWaits(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var events testutil.List[string]
		r.Ctx.OnClose(func(context.Context) error { events.Add("runtime's hook"); return nil })
		for _, name := range []string{"a", "b"} {
			testutil.Must(scripted{name: name, events: &events, stop: func(ctx context.Context) error {
				return errors.Join(vertigo.Sleep(ctx, time.Second), io.EOF)
			}}.deploy(r.Ctx))
		}
		r.In(r.Ctx, func() { testutil.Is(t, r.Close(r.Ctx), nil) }) // from inside, it only begins
		testutil.Takes(t, 2*time.Second, func() { testutil.OK(t, r.Close(t.Context())) })
		testutil.Are(t, events.All()[2:], "stop b", "close b", "stop a", "close a", "runtime's hook")
		testutil.Equal(t, strings.Count(r.Log(), "EOF"), 2)
	})
}

func TestPausedConsumersDoNotHoldClose(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		paused, _ := r.Instance()
		testutil.Must(ask.Consume(paused, func(eventbus.Message[int, string]) { t.Error("it was paused") })).Pause()
		waiter, _ := r.Instance()
		var outcomes testutil.List[error]
		testutil.Must(jobs.Consume(waiter, func(eventbus.Event[int]) { outcomes.Add(testutil.Err(ask.Request(waiter, 1))) }))
		testutil.OK(t, errors.Join(ask.Send(r.Ctx, 2), jobs.Send(r.Ctx, 0)))
		testutil.OK(t, r.Close(testutil.Within(t, t.Context(), 2*time.Second)))
		testutil.Is(t, errors.Join(outcomes.All()...), eventbus.ErrGone)
		testutil.Equal(t, r.Dead.Len(), 1)
	})
}

func TestEndlessTalkDoesNotStopACleanClose(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance()
		testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) {
			_ = errors.Join(vertigo.Sleep(ctx, 10*time.Millisecond), jobs.Send(ctx, 0)) // the last send is refused
		}))
		testutil.OK(t, jobs.Send(r.Ctx, 0))
		testutil.OK(t, r.Close(t.Context()))
	})
}

func TestWhatIsStuckIsCancelledAndNamed(t *testing.T) {
	forever := func(context.Context) error { return vertigo.Sleep(context.Background(), time.Hour) }
	blocked := func(context.Context) error { time.Sleep(1500 * time.Millisecond); return nil }
	for _, hang := range []func(context.Context) error{forever, blocked} {
		for want, v := range map[string]scripted{
			"Stop of": {stop: hang},
			"close hook of": {start: func(ctx *vertigo.Context) error {
				ctx.OnClose(hang)
				return nil
			}},
			"": {start: func(ctx *vertigo.Context) error {
				testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { _ = hang(ctx) }))
				return jobs.Send(ctx, 0)
			}},
			"background work of": {start: func(ctx *vertigo.Context) error {
				ctx.Go(blocked)
				return nil
			}},
		} {
			for _, closing := range []bool{false, true} {
				testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
					v.events = new(testutil.List[string])
					d, start := testutil.Must(v.deploy(r.Ctx)), time.Now()
					stop := map[bool]func(context.Context) error{false: d.Undeploy, true: r.Close}[closing]
					err := stop(testutil.Within(t, t.Context(), time.Second))
					testutil.Is(t, err, context.DeadlineExceeded)
					testutil.Says(t, err, want, d.ID())
					testutil.Equal(t, time.Since(start) <= 1250*time.Millisecond, true)
					<-d.Done()
					testutil.Are(t, v.events.All(), "start ", "stop ", "close ")
				})
			}
		}
	}
}

func TestCloseFailsADeploymentThatIsStarting(t *testing.T) {
	for _, deadline := range []time.Duration{100 * time.Millisecond, time.Minute} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			var events testutil.List[string]
			result := make(chan error, 1)
			go func() {
				result <- testutil.Err(scripted{events: &events, start: func(ctx *vertigo.Context) error {
					return vertigo.Sleep(ctx, time.Hour)
				}}.deploy(r.Ctx))
			}()
			synctest.Wait()
			testutil.Takes(t, min(deadline, time.Second), func() {
				err := r.Close(testutil.Within(t, t.Context(), deadline))
				if deadline < time.Second {
					testutil.Says(t, err, "Start of")
				} else {
					testutil.OK(t, err)
				}
			})
			testutil.Is(t, <-result, deploy.ErrUndeployed)
			testutil.Are(t, events.All(), "start ", "close ")
		})
	}
}

func TestAVerticleCanStopItself(t *testing.T) {
	undeploy := func(ctx *vertigo.Context) error { return deploy.From(ctx).Find(ctx.DeploymentID()).Undeploy(ctx) }
	for _, stop := range []func(*vertigo.Context) error{
		undeploy,
		func(ctx *vertigo.Context) error { deploy.StopSelf(ctx); return nil },
		func(ctx *vertigo.Context) error {
			return testutil.Err(future.Blocking(ctx, func(context.Context) (int, error) { return 0, undeploy(ctx) }).Await(ctx))
		},
		func(ctx *vertigo.Context) error {
			return testutil.Err(deploy.Func(ctx, func(*vertigo.Context) error { return undeploy(ctx) }))
		},
	} {
		testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
			ctx, d := r.Instance(kind...)
			testutil.Must(ask.Handle(ctx, func(context.Context, int) (string, error) { return "bye", stop(ctx) }))
			testutil.Takes(t, 0, func() {
				if _, err := ask.Request(r.Ctx, 0); !errors.Is(err, deploy.ErrUndeployed) { // the child may be too late
					testutil.OK(t, err)
				}
				<-d.Done()
			})
			testutil.OK(t, d.Err())
		})
	}
}

func TestAWatcherLearnsWhyADeploymentEnded(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var heard testutil.List[error]
		ctx, d := r.Instance(deploy.Supervise(actor.Stop()))
		deploy.Watch(r.Ctx, d, heard.Add)
		deploy.Watch(r.Ctx, d, heard.Add)()
		r.In(ctx, func() { panic(io.EOF) })
		<-d.Done()
		deploy.Watch(r.Ctx, d, heard.Add)
		synctest.Wait()
		testutil.Is(t, d.Err(), io.EOF)
		testutil.Are(t, heard.All(), d.Err(), d.Err())
	})
}
