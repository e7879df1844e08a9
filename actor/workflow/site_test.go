package workflow_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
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
