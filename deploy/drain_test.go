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
	"github.com/vertigo/vertigo/internal/rig"
)

var (
	jobs = eventbus.NewTopic[int]("jobs")
	ask  = eventbus.NewAddress[int, string]("ask")
)

func TestAStopGoesThroughItsPhasesInOrder(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		var events rig.List[string]
		audit := eventbus.NewAddress[string, bool]("audit")
		rig.Must(audit.Handle(r.Ctx, func(_ context.Context, note string) (bool, error) { events.Add(note); return true, nil }))
		d := rig.Must(scripted{"parent", &events, func(ctx *vertigo.Context) error {
			ctx.Every(time.Second, func() { events.Add("tick") })
			ctx.Go(func(work context.Context) error { <-work.Done(); events.Add("background joined"); return nil })
			rig.Is(t, ctx.Post(func() { _ = vertigo.Sleep(ctx, time.Hour); events.Add("task returned") }), nil)
			rig.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) {
				rig.Is(t, vertigo.Sleep(ctx, time.Minute), nil)
				events.Add(fmt.Sprint("job ", e.Body()))
			}))
			return rig.Err(scripted{name: "child", events: &events, stop: func(ctx context.Context) error {
				return jobs.Send(ctx, 2) // the parent's consumers still work
			}}.deploy(ctx))
		}, func(ctx context.Context) error {
			rig.Is(t, jobs.Send(ctx, 3), eventbus.ErrNoHandlers)
			return rig.Err(audit.Request(ctx, "Stop's request"))
		}}.deploy(r.Ctx, kind...))
		rig.OK(t, jobs.Send(r.Ctx, 1))
		rig.OK(t, d.Undeploy(rig.Within(t, r.Ctx, time.Hour)))
		rig.Are(t, events.All()[2:], "background joined", "job 1", "stop child", "close child", "job 2",
			"stop parent", "Stop's request", "task returned", "close parent")
	})
}

func TestAPipelineInAnyOrderLosesNothingAtClose(t *testing.T) {
	stage := func(i int) eventbus.Topic[int] { return eventbus.NewTopic[int](strconv.Itoa(i)) }
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
			var arrived atomic.Int64
			for _, i := range order {
				r.Deploy(func(ctx *vertigo.Context) error {
					return rig.Err(stage(i).Consume(ctx, func(e eventbus.Event[int]) {
						if rig.Is(t, vertigo.Sleep(ctx, 10*time.Millisecond), nil); i == 2 {
							arrived.Add(1)
							return
						}
						rig.Is(t, ctx.Post(func() { rig.Is(t, stage(i+1).Send(ctx, e.Body()), nil) }), nil)
					}, eventbus.MaxInFlight(1)))
				}, kind...)
			}
			for i := range 100 {
				rig.OK(t, stage(0).Send(r.Ctx, i))
			}
			rig.OK(t, r.Close(t.Context()))
			rig.Equal(t, arrived.Load(), 100)
		})
	}
}

func TestCloseUndeploysInReverseAndASecondWaits(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var events rig.List[string]
		r.Ctx.OnClose(func(context.Context) error { events.Add("runtime's hook"); return nil })
		for _, name := range []string{"a", "b"} {
			rig.Must(scripted{name: name, events: &events, stop: func(ctx context.Context) error {
				return errors.Join(vertigo.Sleep(ctx, time.Second), io.EOF)
			}}.deploy(r.Ctx))
		}
		r.In(r.Ctx, func() { rig.Is(t, r.Close(r.Ctx), nil) }) // from inside, it only begins
		rig.Takes(t, 2*time.Second, func() { rig.OK(t, r.Close(t.Context())) })
		rig.Are(t, events.All()[2:], "stop b", "close b", "stop a", "close a", "runtime's hook")
		rig.Equal(t, strings.Count(r.Log(), "EOF"), 2)
	})
}

func TestPausedConsumersDoNotHoldClose(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		paused, _ := r.Instance()
		rig.Must(ask.Consume(paused, func(eventbus.Message[int, string]) { t.Error("it was paused") })).Pause()
		waiter, _ := r.Instance()
		var outcomes rig.List[error]
		rig.Must(jobs.Consume(waiter, func(eventbus.Event[int]) { outcomes.Add(rig.Err(ask.Request(waiter, 1))) }))
		rig.OK(t, errors.Join(ask.Send(r.Ctx, 2), jobs.Send(r.Ctx, 0)))
		rig.OK(t, r.Close(rig.Within(t, t.Context(), 2*time.Second)))
		rig.Is(t, errors.Join(outcomes.All()...), eventbus.ErrGone)
		rig.Equal(t, r.Dead.Len(), 1)
	})
}

func TestEndlessTalkDoesNotStopACleanClose(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, _ := r.Instance()
		rig.Must(jobs.Consume(ctx, func(eventbus.Event[int]) {
			_ = errors.Join(vertigo.Sleep(ctx, 10*time.Millisecond), jobs.Send(ctx, 0)) // the last send is refused
		}))
		rig.OK(t, jobs.Send(r.Ctx, 0))
		rig.OK(t, r.Close(t.Context()))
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
				rig.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { _ = hang(ctx) }))
				return jobs.Send(ctx, 0)
			}},
			"background work of": {start: func(ctx *vertigo.Context) error {
				ctx.Go(blocked)
				return nil
			}},
		} {
			for _, closing := range []bool{false, true} {
				rig.Run(t, func(t *testing.T, r *rig.Rig) {
					v.events = new(rig.List[string])
					d, start := rig.Must(v.deploy(r.Ctx)), time.Now()
					stop := map[bool]func(context.Context) error{false: d.Undeploy, true: r.Close}[closing]
					err := stop(rig.Within(t, t.Context(), time.Second))
					rig.Is(t, err, context.DeadlineExceeded)
					rig.Says(t, err, want, d.ID())
					rig.Equal(t, time.Since(start) <= 1250*time.Millisecond, true)
					<-d.Done()
					rig.Are(t, v.events.All(), "start ", "stop ", "close ")
				})
			}
		}
	}
}

func TestCloseFailsADeploymentThatIsStarting(t *testing.T) {
	for _, deadline := range []time.Duration{100 * time.Millisecond, time.Minute} {
		rig.Run(t, func(t *testing.T, r *rig.Rig) {
			var events rig.List[string]
			result := make(chan error, 1)
			go func() {
				result <- rig.Err(scripted{events: &events, start: func(ctx *vertigo.Context) error {
					return vertigo.Sleep(ctx, time.Hour)
				}}.deploy(r.Ctx))
			}()
			synctest.Wait()
			rig.Takes(t, min(deadline, time.Second), func() {
				if err := r.Close(rig.Within(t, t.Context(), deadline)); deadline < time.Second {
					rig.Says(t, err, "Start of")
				} else {
					rig.OK(t, err)
				}
			})
			rig.Is(t, <-result, deploy.ErrUndeployed)
			rig.Are(t, events.All(), "start ", "close ")
		})
	}
}

func TestAVerticleCanStopItself(t *testing.T) {
	undeploy := func(ctx *vertigo.Context) error { return deploy.From(ctx).Find(ctx.DeploymentID()).Undeploy(ctx) }
	for _, stop := range []func(*vertigo.Context) error{
		undeploy,
		func(ctx *vertigo.Context) error { deploy.StopSelf(ctx); return nil },
		func(ctx *vertigo.Context) error {
			return rig.Err(future.Blocking(ctx, func(context.Context) (int, error) { return 0, undeploy(ctx) }).Await(ctx))
		},
		func(ctx *vertigo.Context) error {
			return rig.Err(deploy.Func(ctx, func(*vertigo.Context) error { return undeploy(ctx) }))
		},
	} {
		rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
			ctx, d := r.Instance(kind...)
			rig.Must(ask.Handle(ctx, func(context.Context, int) (string, error) { return "bye", stop(ctx) }))
			rig.Takes(t, 0, func() {
				if _, err := ask.Request(r.Ctx, 0); !errors.Is(err, deploy.ErrUndeployed) { // the child may be too late
					rig.OK(t, err)
				}
				<-d.Done()
			})
			rig.OK(t, d.Err())
		})
	}
}

func TestAWatcherLearnsWhyADeploymentEnded(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var heard rig.List[error]
		ctx, d := r.Instance(deploy.Supervise(actor.Stop()))
		deploy.Watch(r.Ctx, d, heard.Add)
		deploy.Watch(r.Ctx, d, heard.Add)()
		r.In(ctx, func() { panic(io.EOF) })
		<-d.Done()
		deploy.Watch(r.Ctx, d, heard.Add)
		synctest.Wait()
		rig.Is(t, d.Err(), io.EOF)
		rig.Are(t, heard.All(), d.Err(), d.Err())
	})
}
