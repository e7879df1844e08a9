package ha_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestADeploymentLastsWhileANodeThatAskedForItDoes(t *testing.T) {
	s := newSite(t)
	a := s.join()
	b := s.join()
	testutil.OK(t, errors.Join(a.deployJob(deploy.Config("first")), b.deployJob(deploy.Config("first"))))
	first := <-s.started
	testutil.OK(t, b.Replace(b.Ctx, "job", deploy.Config("replaced")))
	<-s.started

	s.failures.Store(1) // which ends only a deployment that has never started
	testutil.OK(t, a.Close(t.Context()))
	second := <-s.started
	var config string
	testutil.OK(t, second.Config(&config))
	testutil.Equal(t, config, "replaced")
	testutil.Equal(t, ha.Token(second) > ha.Token(first), true)
	testutil.Equal(t, testutil.Must(b.Holder(b.Ctx, "job")), b.id)

	// The last to close leaves no record, so the next may have other options.
	testutil.OK(t, b.Close(t.Context()))
	testutil.OK(t, s.join().deployJob(deploy.Worker()))
}

func (s *site) joinAndDeploy(config int, opts ...ha.Option) []node {
	nodes := []node{s.join(opts...), s.join(opts...), s.join(opts...)}
	for _, n := range nodes {
		testutil.OK(s.t, n.deployJob(deploy.Config(config)))
	}
	return nodes
}

func TestNodesThatCloseOneAfterAnotherLeaveNoRecord(t *testing.T) {
	s := newSite(t)
	for round, quorum := range []int{1, 1, 2, 3, 1} { // a round's options are refused if the last has left its record
		nodes := s.joinAndDeploy(round, ha.Quorum(quorum), ha.Lease(9*time.Second))
		for life := range s.started {
			var config int
			testutil.OK(t, life.Config(&config))
			if config == round {
				break
			}
		}
		holder := testutil.Must(nodes[0].Holder(nodes[0].Ctx, "job"))
		first := max(0, slices.IndexFunc(nodes, func(n node) bool { return n.id == holder }))
		for i := range nodes {
			testutil.OK(t, nodes[(first+i)%len(nodes)].Close(t.Context()))
		}
	}
}

func TestUndeployFindsADeploymentThatIsBeingHandedOn(t *testing.T) {
	s := newSite(t)
	for round := range 5 {
		nodes := s.joinAndDeploy(round, ha.Lease(9*time.Second))
		testutil.OK(t, nodes[0].Close(t.Context()))
		testutil.OK(t, nodes[1].Undeploy(nodes[1].Ctx, "job"))
		testutil.Is(t, testutil.Err(nodes[2].Holder(nodes[2].Ctx, "job")), ha.ErrNotDeployed)
		testutil.OK(t, errors.Join(nodes[1].Close(t.Context()), nodes[2].Close(t.Context())))
	}
}
