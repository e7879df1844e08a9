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
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

// scripted is a verticle whose Start and Stop a test supplies, and which records its life.
type scripted struct {
	name   string
	events *testutil.List[string]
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
		s.events = new(testutil.List[string])
	}
	return &s
}

func (s scripted) deploy(ctx context.Context, opts ...deploy.Option) (*deploy.Deployment, error) {
	return deploy.Verticle(ctx, s.build, opts...)
}

func sorted(l *testutil.List[string]) []string { return slices.Sorted(slices.Values(l.All())) }

func TestInstancesStartAndStopOnce(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var events testutil.List[string]
		manager := deploy.From(r.Ctx)
		d := testutil.Must(scripted{"a", &events, func(ctx *vertigo.Context) error {
			testutil.Equal(t, manager.Find(ctx.DeploymentID()), nil)
			return vertigo.Sleep(ctx, time.Second)
		}, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			testutil.Equal(t, time.Until(deadline), 30*time.Second)
			testutil.Equal(t, len(manager.List()), 1)
			return vertigo.Sleep(ctx, time.Second)
		}}.deploy(r.Ctx, append(kind, deploy.Instances(2))...))
		testutil.OK(t, uuid.Validate(d.ID()))
		testutil.Equal(t, d.Name(), "*deploy_test.scripted")
		testutil.Are(t, manager.List(), d)

		testutil.Takes(t, time.Second, func() { testutil.OK(t, d.Undeploy(context.Background())) })
		<-d.Done()
		testutil.OK(t, d.Err())
		testutil.Are(t, manager.List())
		testutil.Is(t, d.Undeploy(r.Ctx), deploy.ErrUndeployed)
		testutil.Are(t, events.All(), "start a", "start a", "stop a", "stop a", "close a", "close a")
	})
}

func TestAFailedStartRollsEverythingBack(t *testing.T) {
	for want, fail := range map[string]func() error{
		"EOF": func() error { return io.EOF }, "boom": func() error { panic("boom") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
			var events testutil.List[string]
			_, err := scripted{name: "parent", events: &events, start: func(ctx *vertigo.Context) error {
				if index, _ := ctx.Instance(); index == 0 {
					return vertigo.Sleep(ctx, time.Second)
				}
				testutil.Must(scripted{name: "child", events: &events}.deploy(ctx))
				return fail()
			}}.deploy(r.Ctx, append(kind, deploy.Instances(2), deploy.Pool("db", 1), deploy.Supervise(actor.Restart(3, time.Minute)))...)
			testutil.Says(t, err, want)
			testutil.Are(t, sorted(&events), "close child", "close parent", "close parent",
				"start child", "start parent", "start parent", "stop child", "stop parent")
			testutil.Are(t, deploy.From(r.Ctx).List())
			testutil.Equal(t, len(testutil.Must(scheduler.Pools(r.Ctx))), 2)
		})
	}
}

func TestTheCallersContextBoundsOnlyStart(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var events testutil.List[string]
		stuck := scripted{name: "stuck", events: &events, start: func(*vertigo.Context) error {
			return vertigo.Sleep(context.Background(), time.Hour)
		}}
		testutil.Takes(t, time.Second, func() {
			_, err := stuck.deploy(testutil.Within(t, r.Ctx, time.Second), kind...)
			testutil.Is(t, err, context.DeadlineExceeded)
			testutil.Says(t, err, "Start", "scripted")
		})
		testutil.Are(t, events.All(), "start stuck", "close stuck")

		d := testutil.Must(scripted{}.deploy(testutil.Within(t, r.Ctx, time.Second), kind...))
		time.Sleep(time.Minute)
		testutil.Are(t, deploy.From(r.Ctx).List(), d)
	})
}

type mistyped struct{}

func (mistyped) Start(*vertigo.Context) error { return nil }
func (mistyped) Stop(*vertigo.Context) error  { return nil }

type needsPointer struct{}

func (needsPointer) Start(*vertigo.Context) error { return nil }
func (*needsPointer) Stop(context.Context) error  { return nil }

func TestBadDeploymentsAreRefusedBeforeAnythingStarts(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var events testutil.List[string]
		v := scripted{events: &events}
		with := func(opts ...deploy.Option) error { return testutil.Err(v.deploy(r.Ctx, opts...)) }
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
			"Runtime.Bind":        testutil.Err(v.deploy(t.Context())),
			"function is nil":     testutil.Err(deploy.Func(r.Ctx, nil)),
			"constructor is nil":  testutil.Err(deploy.Verticle[*scripted](r.Ctx, nil)),
			"verticle is nil":     testutil.Err(deploy.Verticle(r.Ctx, func() *scripted { return nil })),
			"boom":                testutil.Err(deploy.Verticle(r.Ctx, func() *scripted { panic("boom") })),
			"twice":               testutil.Err(deploy.Verticle(r.Ctx, func() *scripted { return &v }, deploy.Instances(2))),
			"must be Stop(":       testutil.Err(deploy.Verticle(r.Ctx, func() mistyped { return mistyped{} })),
			"needs a pointer":     testutil.Err(deploy.Verticle(r.Ctx, func() needsPointer { return needsPointer{} })),
		} {
			testutil.Says(t, err, want)
		}
		testutil.OK(t, r.Close(t.Context()))
		testutil.Is(t, with(), vertigo.ErrClosed)
		testutil.Are(t, events.All())
	})
}

func TestChildrenStopFirstAndCannotKeepTheirParentAlive(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var events testutil.List[string]
		slow := func(ctx context.Context) error { return errors.Join(vertigo.Sleep(ctx, time.Second), io.EOF) }
		parent := testutil.Must(scripted{name: "parent", events: &events, start: func(ctx *vertigo.Context) error {
			testutil.Must(scripted{name: "child", events: &events, stop: slow}.deploy(testutil.Within(t, ctx, time.Hour)))
			return testutil.Err(scripted{name: "child", events: &events, stop: slow}.deploy(ctx, deploy.Worker()))
		}}.deploy(r.Ctx))
		testutil.Equal(t, len(deploy.From(r.Ctx).List()), 3)
		testutil.Takes(t, time.Second, func() { testutil.Is(t, parent.Undeploy(r.Ctx), io.EOF) })
		testutil.Are(t, events.All()[3:], "stop child", "stop child", "close child", "close child", "stop parent", "close parent")
		testutil.Are(t, deploy.From(r.Ctx).List())
	})
}

func TestAChildThatIsStillStartingFailsWithItsParent(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, parent := r.Instance()
		result := make(chan error)
		go func() {
			result <- testutil.Err(deploy.Func(ctx, func(child *vertigo.Context) error { return vertigo.Sleep(child, time.Hour) }))
		}()
		synctest.Wait()
		testutil.Takes(t, 0, func() {
			testutil.OK(t, parent.Undeploy(r.Ctx))
			testutil.Is(t, <-result, deploy.ErrUndeployed)
		})
		testutil.Is(t, testutil.Err(scripted{}.deploy(context.WithoutCancel(ctx))), vertigo.ErrClosed)
	})
}

func TestFactoriesAreChosenByPrefixAndOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var events testutil.List[string]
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
		testutil.OK(t, manager.Register("app.main", plain))
		removeLate := testutil.Must(manager.AddFactory("js", 2, factory("late", "a")))
		testutil.Must(manager.AddFactory("js", 1, factory("early", "ab")))
		for _, name := range []string{"app.main", "js:ab.py", "a.js"} {
			testutil.Equal(t, testutil.Must(deploy.Named(r.Ctx, name)).Name(), name)
		}
		testutil.Are(t, events.All(), "start plain", "start early js:ab.py", "start late a.js")

		testutil.Says(t, testutil.Err(deploy.Named(r.Ctx, "js:x")), "late refuses")
		removeLate()
		testutil.Says(t, testutil.Err(deploy.Named(r.Ctx, "a.js")), "early refuses")
		testutil.Says(t, testutil.Err(deploy.Named(r.Ctx, "nobody")), `"nobody"`, `"app.main"`, `"js"`)
		testutil.Says(t, manager.Register("app.main", plain), "already")
		testutil.Says(t, testutil.Err(manager.AddFactory("js", 1, factory("", ""))), "already")
		testutil.Says(t, testutil.Err(manager.AddFactory("", 1, factory("", ""))), "prefix")
		testutil.Are(t, manager.Names(), "app.main")
	})
}
