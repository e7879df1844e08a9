package workflow_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestARunInAStepSurvivesAChangeOfNodes(t *testing.T) {
	throughEachChange(t, siteChanges, func(t *testing.T, s *site, begin func(siteFunction) (*siteNode, func())) {
		release := make(chan struct{})
		caller, change := begin(func(r *workflow.Run, node string) (string, error) {
			_, _ = s.step(r, "before", node, nil)
			return s.step(r, "held", node, func(ctx context.Context) error {
				select {
				case <-release:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		})
		results := s.start(caller, siteKeys("run"))
		time.Sleep(time.Second)
		change()
		close(release)
		moved := 0
		for key, result := range results() {
			tries := s.triedOn(key, "held")
			moved += len(tries) - 1
			testutil.Equal(t, result, tries[len(tries)-1])
			testutil.Equal(t, len(s.triedOn(key, "before")), 1)
			testutil.Equal(t, testutil.Must(job.Status(caller.Ctx, key)).Steps[1].Attempts, 1)
		}
		if moved == 0 {
			t.Error("no run has moved")
		}
		s.expectListed(caller, workflow.Succeeded, siteKeys("run"))
		s.expectListed(caller, workflow.Running, nil)
	})
}

func TestASleepingRunSurvivesAChangeOfNodes(t *testing.T) {
	const nap = 40 * time.Second
	throughEachChange(t, siteChanges, func(t *testing.T, s *site, begin func(siteFunction) (*siteNode, func())) {
		caller, change := begin(func(r *workflow.Run, node string) (string, error) {
			_, _ = s.step(r, "before", node, nil)
			_ = r.Sleep("nap", nap)
			return s.step(r, "after", node, nil)
		})
		results := s.start(caller, siteKeys("run"))
		time.Sleep(time.Second)
		change()
		for key, result := range results() {
			testutil.Equal(t, len(s.triedOn(key, "before")), 1)
			testutil.Are(t, s.triedOn(key, "after"), result)
			slept := testutil.Must(job.Status(caller.Ctx, key)).Steps[1]
			took := slept.Ended.Sub(slept.Started)
			if took < nap || took > nap+time.Second {
				t.Errorf("%s slept for %v, want %v", key, took, nap)
			}
		}
	})
}

func TestAWaitingRunAndItsAwaitSurviveAChangeOfNodes(t *testing.T) {
	throughEachChange(t, siteChanges, func(t *testing.T, s *site, begin func(siteFunction) (*siteNode, func())) {
		caller, change := begin(func(r *workflow.Run, _ string) (string, error) {
			early, _ := poke.Wait(r, time.Hour)
			late, err := poke.Wait(r, time.Hour)
			return early + " " + late, err
		})
		results := s.start(caller, siteKeys("run"))
		for _, key := range siteKeys("run") {
			testutil.OK(t, poke.Send(caller.Ctx, key, "early", entity.ID("early")))
		}
		change()
		for _, key := range siteKeys("run") {
			testutil.OK(t, poke.Send(caller.Ctx, key, "early", entity.ID("early")))
			testutil.OK(t, poke.Send(caller.Ctx, key, "late"))
		}
		sent := time.Now()
		for _, result := range results() {
			testutil.Equal(t, result, "early late")
		}
		if time.Since(sent) > time.Second {
			t.Errorf("the last Await returned %v after its signal", time.Since(sent))
		}
	})
}

func TestAParkedRunSurvivesAChangeOfNodes(t *testing.T) {
	throughEachChange(t, siteChanges, func(t *testing.T, s *site, begin func(siteFunction) (*siteNode, func())) {
		var mended atomic.Bool
		caller, change := begin(func(r *workflow.Run, node string) (string, error) {
			_, _ = s.step(r, "before", node, nil)
			return s.step(r, "broken", node, func(context.Context) error {
				if !mended.Load() {
					panic("a planned panic")
				}
				return nil
			})
		})
		keys := siteKeys("run")
		results := s.start(caller, keys)
		time.Sleep(time.Second)
		s.expectListed(caller, workflow.Parked, keys)
		change()
		s.expectListed(caller, workflow.Parked, keys)
		tries := s.tries.Len()
		time.Sleep(siteSettles)
		testutil.Equal(t, s.tries.Len(), tries)
		mended.Store(true)
		for _, key := range keys {
			testutil.Says(t, testutil.Must(job.Status(caller.Ctx, key)).Err, "a planned panic")
			testutil.OK(t, job.Retry(caller.Ctx, key))
		}
		for key := range results() {
			testutil.Equal(t, len(s.triedOn(key, "before")), 1)
		}
		s.expectListed(caller, workflow.Succeeded, keys)
	})
}

func TestAGracefulMoveRunsNoQuickStepTwice(t *testing.T) {
	const steps = 20
	graceful := slices.DeleteFunc(slices.Clone(siteChanges), func(c siteChange) bool { return !c.graceful })
	throughEachChange(t, graceful, func(t *testing.T, s *site, begin func(siteFunction) (*siteNode, func())) {
		caller, change := begin(func(r *workflow.Run, node string) (string, error) {
			var nodes []string
			for range steps {
				ranOn, _ := s.step(r, "quick", node, func(context.Context) error {
					time.Sleep(200 * time.Millisecond)
					return nil
				})
				nodes = append(nodes, ranOn)
			}
			return strings.Join(nodes, " "), nil
		})
		results := s.start(caller, siteKeys("run"))
		change()
		moved := false
		for key, result := range results() {
			tries := s.triedOn(key, "quick")
			testutil.Are(t, tries, strings.Fields(result)...)
			moved = moved || tries[0] != tries[steps-1]
		}
		if !moved {
			t.Error("no run has moved")
		}
	})
}

func TestAnotherNodeFindsARunStraightAfterItsStart(t *testing.T) {
	starters := entity.NewKind[int]("starter")
	startRun := entity.NewMethod[string, struct{}](starters, "start")
	for name, start := range map[string]func(context.Context, string) error{
		"outside a turn": func(ctx context.Context, key string) error { return job.Start(ctx, key, 1) },
		"in a turn":      func(ctx context.Context, key string) error { return testutil.Err(startRun.Request(ctx, key, key)) },
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site) {
				starter, caller := s.node("starter"), s.node("caller")
				starter.Deploy(func(ctx *vertigo.Context) error {
					return starters.Host(ctx, startRun.Handle(func(turn *entity.Turn[int], key string) (struct{}, error) {
						return struct{}{}, job.Start(turn, key, 1)
					}))
				})
				isFound := func(key string) {
					status, err := job.Status(caller.Ctx, key)
					testutil.OK(t, err)
					testutil.Equal(t, status.State, workflow.Running)
				}
				awaits := func(key string) {
					testutil.Is(t, testutil.Err(job.Await(testutil.Within(t, caller.Ctx, 100*time.Millisecond), key)), context.DeadlineExceeded)
				}
				isSignalled := func(key string) { testutil.OK(t, poke.Send(caller.Ctx, key, "early")) }
				var keys []string
				look := func(when string) {
					for i, first := range []func(string){isFound, awaits, isSignalled} {
						for _, key := range siteKeys(fmt.Sprint(when, i)) {
							testutil.Is(t, testutil.Err(job.Status(caller.Ctx, key)), workflow.ErrNotFound)
							testutil.OK(t, start(starter.Ctx, key))
							first(key)
							keys = append(keys, key)
						}
					}
				}
				look("with no host")
				fn := func(r *workflow.Run, _ string) (string, error) { return "", r.Sleep("nap", time.Hour) }
				s.host("first", fn)
				s.host("second", fn)
				look("as hosts join")
				time.Sleep(siteSettles)
				look("with hosts")
				s.expectListed(caller, workflow.Running, keys)
			})
		})
	}
}

func TestAStartOutlastsTheNodeThatItWasSentTo(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		fn := func(r *workflow.Run, node string) (string, error) { return s.step(r, "work", node, nil) }
		caller, first := s.node("caller"), s.host("first", fn)
		testutil.Equal(t, s.start(caller, []string{"early"})()["early"], "first")
		first.link.Kill()
		first.replica.Cut(true)
		var starts sync.WaitGroup
		starts.Go(func() { testutil.Equal(t, job.Start(caller.Ctx, "late", 1), nil) })
		s.host("second", fn)
		starts.Wait()
		testutil.Equal(t, testutil.Must(job.Await(caller.Ctx, "late")), "second")
	})
}

func TestANodeThatOnlyCallsOutlastsEveryHost(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		fn := func(r *workflow.Run, node string) (string, error) {
			r.Undo("undo", func(r *workflow.Run) error { return testutil.Err(s.step(r, "undo", node, nil)) })
			return poke.Wait(r, time.Hour)
		}
		caller, first := s.node("caller"), s.host("first", fn)
		results := s.start(caller, []string{"signalled"})
		testutil.OK(t, job.Start(caller.Ctx, "cancelled", 1))
		testutil.OK(t, first.Close(context.Background()))
		testutil.OK(t, poke.Send(caller.Ctx, "signalled", "poked"))
		testutil.OK(t, job.Cancel(caller.Ctx, "cancelled", "not wanted"))
		testutil.Is(t, job.Cancel(caller.Ctx, "missing", ""), workflow.ErrNotFound)
		time.Sleep(siteSettles)
		s.expectListed(caller, workflow.Running, []string{"signalled", "cancelled"})

		second := s.host("second", fn)
		testutil.Equal(t, results()["signalled"], "poked")
		testutil.Is(t, testutil.Err(job.Await(caller.Ctx, "cancelled")), workflow.ErrCancelled)
		testutil.Are(t, s.tries.All(), siteTry{"cancelled", "undo", "second"})
		testutil.OK(t, job.Purge(caller.Ctx, "cancelled"))
		testutil.OK(t, second.Close(context.Background()))
		testutil.Equal(t, testutil.Must(job.Await(caller.Ctx, "signalled")), "poked")
		testutil.Is(t, testutil.Err(job.Await(caller.Ctx, "cancelled")), workflow.ErrNotFound)
	})
}

func TestAnAwaitEndsWithItsNode(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		s.host("first", func(r *workflow.Run, _ string) (string, error) { return poke.Wait(r, time.Hour) })
		caller := s.node("caller")
		testutil.OK(t, job.Start(caller.Ctx, "a", 1))
		awaited := make(chan error, 2)
		for _, ctx := range []context.Context{caller.Ctx, caller.Bind(context.Background())} {
			go func() { awaited <- testutil.Err(job.Await(ctx, "a")) }()
		}
		time.Sleep(time.Second)
		began := time.Now()
		testutil.OK(t, caller.Close(testutil.Within(t, context.Background(), time.Minute)))
		testutil.Is(t, testutil.Receive(t, awaited), vertigo.ErrClosed)
		testutil.Is(t, testutil.Receive(t, awaited), vertigo.ErrClosed)
		if time.Since(began) >= time.Second {
			t.Errorf("the close took %v", time.Since(began))
		}
	})
}

func TestAnAwaitThatACloseWaitsForGetsItsResult(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		s.host("first", func(r *workflow.Run, _ string) (string, error) { return "done", r.Sleep("nap", 5*time.Second) })
		caller := s.node("caller")
		testutil.OK(t, job.Start(caller.Ctx, "a", 1))
		ask := eventbus.NewAddress[string, string]("ask")
		var results testutil.List[string]
		caller.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(ask.Handle(ctx, func(ctx context.Context, key string) (string, error) {
				results.Add(fmt.Sprint(job.Await(ctx, key)))
				return "", nil
			}))
		})
		testutil.OK(t, ask.Send(caller.Ctx, "a"))
		time.Sleep(time.Second)
		testutil.OK(t, caller.Close(testutil.Within(t, context.Background(), time.Minute)))
		testutil.Are(t, results.All(), "done<nil>")
	})
}
