package workflow_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testlink"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const (
	// siteRuns is how many runs of a sort it takes for some to be on each node, and for some to move.
	siteRuns = 16
	// siteSettles is long enough for a take-over, and for every move that follows it.
	siteSettles = 15 * time.Second
)

// site is the nodes of one cluster in virtual time, on a store whose reads lag by up to a second.
type site struct {
	t       *testing.T
	network *testlink.Network
	store   *storetest.Replicated
	nodes   []*siteNode
	tries   testutil.List[siteTry]
}

type siteNode struct {
	*testutil.Runtime
	name    string
	link    *testlink.Node
	replica *storetest.Replica
	hosts   *deploy.Deployment
}

// siteTry is a try of a step that has begun.
type siteTry struct{ key, step, node string }

// siteFunction is a workflow's function that knows its node.
type siteFunction = func(r *workflow.Run, node string) (string, error)

func onSite(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const maxDelay = 2 * time.Millisecond
		s := &site{t: t, network: testlink.New(1, maxDelay), store: &storetest.Replicated{Seed: 1, MaxDelay: maxDelay, MaxLag: time.Second}}
		defer s.close()
		test(t, s)
	})
}

func (s *site) close() {
	for _, n := range s.nodes {
		n.freeze(false)
		_ = n.Close(context.Background()) // one that was killed cannot close cleanly
		if s.t.Failed() {
			s.t.Logf("the log of %s:\n%.3000s", n.name, n.Log())
		}
	}
	time.Sleep(2 * time.Second) // protoactor's dead-letter throttle ends
}

// node adds one that hosts nothing.
func (s *site) node(name string) *siteNode {
	n := &siteNode{name: name, replica: s.store.Replica(name)}
	n.link = s.network.Add(name, n.replica)
	n.Runtime = testutil.New(s.t, vertigo.WithCluster(n.link), vertigo.WithEventLoops(1), vertigo.WithoutWatchdog())
	s.nodes = append(s.nodes, n)
	return n
}

func (s *site) host(name string, fn siteFunction) *siteNode {
	n := s.node(name)
	n.hosts = n.Deploy(func(ctx *vertigo.Context) error {
		return job.Host(ctx, func(r *workflow.Run, _ int) (string, error) { return fn(r, name) })
	}, deploy.Instances(2))
	return n
}

func (n *siteNode) freeze(frozen bool) {
	n.link.Freeze(frozen)
	n.replica.Freeze(frozen)
}

// step notes each try, and gives the node of the one that succeeded.
func (s *site) step(r *workflow.Run, name, node string, body func(context.Context) error) (string, error) {
	return workflow.Step(r, name, func(ctx context.Context, _ string) (string, error) {
		s.tries.Add(siteTry{r.Key, name, node})
		if body == nil {
			return node, nil
		}
		return node, body(ctx)
	})
}

// triedOn returns the node of each try of a step.
func (s *site) triedOn(key, step string) (nodes []string) {
	for _, try := range s.tries.All() {
		if try.key == key && try.step == step {
			nodes = append(nodes, try.node)
		}
	}
	return nodes
}

func siteKeys(sort string) (keys []string) {
	for i := range siteRuns {
		keys = append(keys, fmt.Sprint(sort, "-", i))
	}
	return keys
}

// start starts the runs, and leaves an Await waiting for each. The function that it returns waits for their results.
func (s *site) start(from *siteNode, keys []string) (results func() map[string]string) {
	var awaits sync.WaitGroup
	outs := make([]string, len(keys))
	for i, key := range keys {
		testutil.OK(s.t, job.Start(from.Ctx, key, 1))
		awaits.Go(func() {
			var err error
			outs[i], err = job.Await(testutil.Within(s.t, from.Ctx, 5*time.Minute), key)
			if err != nil {
				s.t.Errorf("awaiting from %s: %v", from.name, err)
			}
		})
	}
	return func() map[string]string {
		awaits.Wait()
		byKey := map[string]string{}
		for i, key := range keys {
			byKey[key] = outs[i]
		}
		return byKey
	}
}

func (s *site) expectListed(from *siteNode, state workflow.State, want []string) {
	s.t.Helper()
	var keys []string
	for status, err := range job.List(from.Ctx, state) {
		testutil.OK(s.t, err)
		keys = append(keys, status.Key)
	}
	slices.Sort(keys)
	testutil.Are(s.t, keys, slices.Sorted(slices.Values(want))...)
}

// siteChange is something that moves keys from the node first.
type siteChange struct {
	name     string
	graceful bool
	make     func(s *site, first *siteNode, fn siteFunction)
}

var siteChanges = []siteChange{
	{"join", true, func(s *site, _ *siteNode, fn siteFunction) { s.host("third", fn) }},
	{"undeploy", true, func(s *site, first *siteNode, _ siteFunction) {
		testutil.OK(s.t, first.hosts.Undeploy(context.Background()))
	}},
	{"close", true, func(s *site, first *siteNode, _ siteFunction) { testutil.OK(s.t, first.Close(context.Background())) }},
	{"lease lost in a cut", false, func(_ *site, first *siteNode, _ siteFunction) {
		first.replica.Cut(true)
		time.Sleep(siteSettles)
		first.replica.Cut(false)
	}},
	{"lease lost in a freeze", false, func(_ *site, first *siteNode, _ siteFunction) {
		first.freeze(true)
		time.Sleep(siteSettles)
		first.freeze(false)
	}},
	{"all links cut", false, func(s *site, first *siteNode, _ siteFunction) {
		for _, n := range s.nodes {
			n.link.Cut(true)
		}
		first.replica.Cut(true)
		time.Sleep(siteSettles)
		for _, n := range s.nodes {
			n.link.Cut(false)
		}
	}},
	{"kill", false, func(_ *site, first *siteNode, _ siteFunction) {
		first.link.Kill()
		first.replica.Cut(true)
	}},
}

// throughEachChange runs a test on two hosts and a node that only calls. The test has change made once.
func throughEachChange(t *testing.T, changes []siteChange, test func(t *testing.T, s *site, begin func(siteFunction) (caller *siteNode, change func()))) {
	t.Parallel()
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site) {
				test(t, s, func(fn siteFunction) (*siteNode, func()) {
					first := s.host("first", fn)
					s.host("second", fn)
					caller := s.node("caller")
					time.Sleep(5 * time.Second)
					return caller, func() {
						c.make(s, first, fn)
						time.Sleep(siteSettles)
					}
				})
			})
		})
	}
}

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
