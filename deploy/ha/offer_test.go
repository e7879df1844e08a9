package ha_test

import (
	"errors"
	"testing"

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

func TestNodesThatCloseOneAfterAnotherLeaveNoRecord(t *testing.T) {
	s := newSite(t)
	for round := range 5 { // each round's options are refused if the last has left its record
		nodes := []node{s.join(), s.join(), s.join()}
		for _, n := range nodes {
			testutil.OK(t, n.deployJob(deploy.Config(round)))
		}
		for _, n := range nodes {
			testutil.OK(t, n.Close(t.Context()))
		}
	}
}
