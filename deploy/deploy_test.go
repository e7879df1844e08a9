package deploy_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/rig"
	"github.com/vertigo/vertigo/scheduler"
)

// scripted is a verticle whose Start and Stop a test supplies, and which records its life.
type scripted struct {
	name   string
	events *rig.List[string]
	start  func(*vertigo.Context) error
	stop   func(context.Context) error
}

func (s *scripted) Start(ctx *vertigo.Context) error {
	s.events.Add("start " + s.name)
	ctx.OnClose(func(context.Context) error {
		s.events.Add("close " + s.name)
		return nil
	})
	if s.start == nil {
		return nil
	}
	return s.start(ctx)
}

func (s *scripted) Stop(ctx context.Context) error {
	s.events.Add("stop " + s.name)
	if s.stop == nil {
		return nil
	}
	return s.stop(ctx)
}

func (s scripted) build() *scripted {
	if s.events == nil {
		s.events = new(rig.List[string])
	}
	return &s
}

func (s scripted) deploy(ctx context.Context, opts ...deploy.Option) (*deploy.Deployment, error) {
	return deploy.Verticle(ctx, s.build, opts...)
}

func sorted(l *rig.List[string]) []string { return slices.Sorted(slices.Values(l.All())) }

func TestInstancesStartAndStopOnce(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		var events rig.List[string]
		manager := deploy.From(r.Ctx)
		d := rig.Must(scripted{"a", &events, func(ctx *vertigo.Context) error {
			rig.Equal(t, manager.Find(ctx.DeploymentID()), nil)
			return vertigo.Sleep(ctx, time.Second)
		}, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			rig.Equal(t, time.Until(deadline), 30*time.Second)
			rig.Equal(t, len(manager.List()), 1)
			return vertigo.Sleep(ctx, time.Second)
		}}.deploy(r.Ctx, append(kind, deploy.Instances(2))...))
		rig.OK(t, uuid.Validate(d.ID()))
		rig.Equal(t, d.Name(), "*deploy_test.scripted")
		rig.Are(t, manager.List(), d)

		rig.Takes(t, time.Second, func() { rig.OK(t, d.Undeploy(context.Background())) })
		<-d.Done()
		rig.OK(t, d.Err())
		rig.Are(t, manager.List())
		rig.Is(t, d.Undeploy(r.Ctx), deploy.ErrUndeployed)
		rig.Are(t, events.All(), "start a", "start a", "stop a", "stop a", "close a", "close a")
	})
}

func TestAFailedStartRollsEverythingBack(t *testing.T) {
	for want, fail := range map[string]func() error{
		"EOF": func() error { return io.EOF }, "boom": func() error { panic("boom") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
			var events rig.List[string]
			_, err := scripted{name: "parent", events: &events, start: func(ctx *vertigo.Context) error {
				if index, _ := ctx.Instance(); index == 0 {
					return vertigo.Sleep(ctx, time.Second)
				}
				rig.Must(scripted{name: "child", events: &events}.deploy(ctx))
				return fail()
			}}.deploy(r.Ctx, append(kind, deploy.Instances(2), deploy.Pool("db", 1), deploy.Supervise(actor.Restart(3, time.Minute)))...)
			rig.Says(t, err, want)
			rig.Are(t, sorted(&events), "close child", "close parent", "close parent",
				"start child", "start parent", "start parent", "stop child", "stop parent")
			rig.Are(t, deploy.From(r.Ctx).List())
			rig.Equal(t, len(rig.Must(scheduler.Pools(r.Ctx))), 2)
		})
	}
}

func TestTheCallersContextBoundsOnlyStart(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		var events rig.List[string]
		stuck := scripted{name: "stuck", events: &events, start: func(*vertigo.Context) error {
			return vertigo.Sleep(context.Background(), time.Hour)
		}}
		rig.Takes(t, time.Second, func() {
			_, err := stuck.deploy(rig.Within(t, r.Ctx, time.Second), kind...)
			rig.Is(t, err, context.DeadlineExceeded)
			rig.Says(t, err, "Start", "scripted")
		})
		rig.Are(t, events.All(), "start stuck", "close stuck")

		d := rig.Must(scripted{}.deploy(rig.Within(t, r.Ctx, time.Second), kind...))
		time.Sleep(time.Minute)
		rig.Are(t, deploy.From(r.Ctx).List(), d)
	})
}

type mistyped struct{}

func (mistyped) Start(*vertigo.Context) error { return nil }
func (mistyped) Stop(*vertigo.Context) error  { return nil }

type needsPointer struct{}

func (needsPointer) Start(*vertigo.Context) error { return nil }
func (*needsPointer) Stop(context.Context) error  { return nil }

func TestBadDeploymentsAreRefusedBeforeAnythingStarts(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var events rig.List[string]
		v := scripted{events: &events}
		with := func(opts ...deploy.Option) error { return rig.Err(v.deploy(r.Ctx, opts...)) }
		r.Instance(deploy.Pool("db", 2))
		for want, err := range map[string]error{
			"number of instances": with(deploy.Instances(0)),
			"size 2, not 3":       with(deploy.Pool("db", 3)),
			"at least 1, not -1":  with(deploy.Pool("other", -1)),
			"group's name":        with(deploy.LoopGroup("")),
			"runs on no loop":     with(deploy.Worker(), deploy.LoopGroup("g")),
			"configuration":       with(deploy.Config(make(chan int))),
			"limit of Restart":    with(deploy.Supervise(actor.Restart(0, time.Second))),
			"window of Restart":   with(deploy.Supervise(actor.Restart(1, 0))),
			"option is nil":       with(nil),
			"Runtime.Bind":        rig.Err(v.deploy(t.Context())),
			"function is nil":     rig.Err(deploy.Func(r.Ctx, nil)),
			"constructor is nil":  rig.Err(deploy.Verticle[*scripted](r.Ctx, nil)),
			"verticle is nil":     rig.Err(deploy.Verticle(r.Ctx, func() *scripted { return nil })),
			"boom":                rig.Err(deploy.Verticle(r.Ctx, func() *scripted { panic("boom") })),
			"twice":               rig.Err(deploy.Verticle(r.Ctx, func() *scripted { return &v }, deploy.Instances(2))),
			"must be Stop(":       rig.Err(deploy.Verticle(r.Ctx, func() mistyped { return mistyped{} })),
			"needs a pointer":     rig.Err(deploy.Verticle(r.Ctx, func() needsPointer { return needsPointer{} })),
		} {
			rig.Says(t, err, want)
		}
		rig.OK(t, r.Close(t.Context()))
		rig.Is(t, with(), vertigo.ErrClosed)
		rig.Are(t, events.All())
	})
}

func TestChildrenStopFirstAndCannotKeepTheirParentAlive(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var events rig.List[string]
		slow := func(ctx context.Context) error { return errors.Join(vertigo.Sleep(ctx, time.Second), io.EOF) }
		parent := rig.Must(scripted{name: "parent", events: &events, start: func(ctx *vertigo.Context) error {
			rig.Must(scripted{name: "child", events: &events, stop: slow}.deploy(rig.Within(t, ctx, time.Hour)))
			return rig.Err(scripted{name: "child", events: &events, stop: slow}.deploy(ctx, deploy.Worker()))
		}}.deploy(r.Ctx))
		rig.Equal(t, len(deploy.From(r.Ctx).List()), 3)
		rig.Takes(t, time.Second, func() { rig.Is(t, parent.Undeploy(r.Ctx), io.EOF) })
		rig.Are(t, events.All()[3:], "stop child", "stop child", "close child", "close child", "stop parent", "close parent")
		rig.Are(t, deploy.From(r.Ctx).List())
	})
}

func TestAChildThatIsStillStartingFailsWithItsParent(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, parent := r.Instance()
		result := make(chan error)
		go func() {
			result <- rig.Err(deploy.Func(ctx, func(child *vertigo.Context) error { return vertigo.Sleep(child, time.Hour) }))
		}()
		synctest.Wait()
		rig.Takes(t, 0, func() {
			rig.OK(t, parent.Undeploy(r.Ctx))
			rig.Is(t, <-result, deploy.ErrUndeployed)
		})
		rig.Is(t, rig.Err(scripted{}.deploy(context.WithoutCancel(ctx))), vertigo.ErrClosed)
	})
}

func TestFactoriesAreChosenByPrefixAndOrder(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var events rig.List[string]
		manager := deploy.From(r.Ctx)
		plain := func() actor.Verticle { return scripted{name: "plain", events: &events}.build() }
		factory := func(label, accepts string) deploy.Factory {
			return func(name string) (actor.Verticle, error) {
				if !strings.Contains(name, accepts) {
					return nil, errors.New(label + " refuses")
				}
				return scripted{name: label + " " + name, events: &events}.build(), nil
			}
		}
		rig.OK(t, manager.Register("app.main", plain))
		removeLate := rig.Must(manager.AddFactory("js", 2, factory("late", "a")))
		rig.Must(manager.AddFactory("js", 1, factory("early", "ab")))
		for _, name := range []string{"app.main", "js:ab.py", "a.js"} {
			rig.Equal(t, rig.Must(deploy.Named(r.Ctx, name)).Name(), name)
		}
		rig.Are(t, events.All(), "start plain", "start early js:ab.py", "start late a.js")

		rig.Says(t, rig.Err(deploy.Named(r.Ctx, "js:x")), "late refuses")
		removeLate()
		rig.Says(t, rig.Err(deploy.Named(r.Ctx, "a.js")), "early refuses")
		rig.Says(t, rig.Err(deploy.Named(r.Ctx, "nobody")), `"nobody"`, `"app.main"`, `"js"`)
		rig.Says(t, manager.Register("app.main", plain), "already")
		rig.Says(t, rig.Err(manager.AddFactory("js", 1, factory("", ""))), "already")
		rig.Says(t, rig.Err(manager.AddFactory("", 1, factory("", ""))), "prefix")
		rig.Are(t, manager.Names(), "app.main")
	})
}
