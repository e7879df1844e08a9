package compat

import (
	"strings"
	"sync"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/compat/control"
	"github.com/vertigo/vertigo/test/internal/build"
)

var firstProgram = sync.OnceValues(func() (string, error) {
	return build.FirstReleased(programDir, "test/compat/node", "test/compat/control")
})

// newSiteWithFirst is newSite for a test that also runs the first release.
func newSiteWithFirst(t *testing.T) *site {
	s := newSite(t)
	program, err := firstProgram()
	build.Require(t, err)
	s.programs[firstRelease] = program
	return s
}

// failToStart returns what a node said that could not join.
func (s *site) failToStart(v version) string {
	s.t.Helper()
	said, err := child.Command{Program: s.programs[v], Args: []string{"refused", s.url, "5s"}}.Run(s.t, testutil.Patience)
	testutil.Says(s.t, err, "exit status 1")
	return said
}

func expectUpgradeStep(t *testing.T, said string) {
	t.Helper()
	for _, part := range []string{"no flow control", "65973bf", "to 3dac072 first"} {
		testutil.Has(t, said, part)
	}
}

func TestANodeDoesNotJoinOneOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := newSiteWithFirst(t)
	old := s.start(firstRelease, "old")
	_, failure, _ := strings.Cut(s.failToStart(current), "cluster: joining:")
	expectUpgradeStep(t, failure)

	// The old node is none the worse, and the step that the error gives works.
	old.do(command{Do: "consume", Name: "work"})
	between := s.start(released, "between")
	between.expect(command{Do: "request", Name: "old"}, "old heard between, 0 bytes")
	old.expect(command{Do: "stats"}, nothingLost)
	old.close()
	s.start(current, "new").expect(command{Do: "request", Name: "between"}, "between heard new, 0 bytes")
}

func TestANodeOfTheFirstReleaseCannotJoin(t *testing.T) {
	t.Parallel()
	s := newSiteWithFirst(t)
	a, b := s.start(current, "a"), s.start(released, "b")
	testutil.Has(t, s.failToStart(firstRelease), "not every node has answered")
	expectUpgradeStep(t, a.await(control.Logged, "a node is refused, and its messages are dropped", 1)[0].Text)
	b.expect(command{Do: "request", Name: "a"}, "a heard b, 0 bytes")
	a.expect(command{Do: "stats"}, nothingLost)
}

func TestAFailoverRecordOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	expectRecordsOpenWhole(t, newSiteWithFirst(t), firstRelease, current, current)
}

func TestTheLeaseOfADeadHolderOfTheFirstReleaseIsTaken(t *testing.T) {
	t.Parallel()
	s := newSiteWithFirst(t)
	old := s.startMember(firstRelease, "old")
	old.do(command{Do: "deploy", Name: "plain"})
	token := old.await(control.Serving, "plain", 1)[0].Token
	old.kill()
	if next := s.startMember(current, "new").await(control.Serving, "plain", 1)[0].Token; next <= token {
		t.Errorf("token %d came after %d", next, token)
	}
}
