package compat

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/compat/control"
)

// raiseFormat does so from a node of this process, which then closes.
func (s *site) raiseFormat() error {
	link := testutil.Must(cluster.Connect(s.url))
	rt := testutil.Must(vertigo.New(vertigo.WithCluster(link), vertigo.WithLogger(slog.New(slog.DiscardHandler))))
	defer func() { testutil.OK(s.t, rt.Close(context.Background())) }()
	limit := testutil.Within(s.t, s.t.Context(), testutil.Patience)
	client := testutil.Must(storeclient.Of(limit, testutil.Must(core.From(rt.Context())).Runtime()))
	return client.RequireFormat(limit, 2)
}

func addOne(kind string) command { return command{Do: "ask", Name: kind, Key: "k", Count: 1} }

func TestTheFormatIsNotRaisedWhileTheReleaseIsLiveAndThenShutsItOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.start(released, "old")
	old.host("durable")
	old.expect(addOne("durable"), "1 on old")
	err := s.raiseFormat()
	testutil.Is(t, err, storeclient.ErrOlderNode)
	testutil.Says(t, err, "3dac072", "upgrade or stop")
	second := s.start(released, "second")
	second.expect(addOne("durable"), "2 on old")
	second.close()
	old.close()

	testutil.OK(t, s.raiseFormat())
	late := s.start(released, "late")
	for _, c := range []command{
		{Do: "host", Name: "durable"}, {Do: "host", Name: "another"}, addOne("durable"), {Do: "tell", Name: "durable", Key: "k", Count: 1},
	} {
		testutil.Has(t, late.call(c), "the store has format 2, and this program reads up to 1")
	}
	fresh := s.start(current, "new")
	fresh.host("durable")
	fresh.expect(addOne("durable"), "3 on new")
}

func TestRaisingOutwaitsAKilledNodeOfTheRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.start(released, "old")
	old.host("durable")
	old.kill()
	testutil.OK(t, s.raiseFormat())
}

func TestANodeOfTheReleaseThatThawsInARaisedStoreGetsNoKeys(t *testing.T) {
	t.Parallel()
	if !child.CanFreeze() {
		t.Skip("this system cannot freeze a process")
	}
	s := newSite(t)
	old := s.start(released, "old")
	old.host(kinds...)
	old.expect(addOne("durable"), "1 on old")
	testutil.OK(t, old.process.Freeze())
	testutil.OK(t, s.raiseFormat())
	fresh := s.start(current, "new") // only now, so that no record of format 1 is on its way to the frozen node
	fresh.host(kinds...)
	fresh.expect(addOne("durable"), "2 on new")
	testutil.OK(t, old.process.Resume())

	for _, kind := range kinds {
		old.awaitAnswerFrom("new", kind)
		testutil.Has(t, old.call(command{Do: "host", Name: kind}), "it is stored in 0 shards")
	}
	old.do(command{Do: "tell", Name: "durable", Key: "k", Count: 10}) // a send of format 1
	s.await("the send's turn", 1, func(e control.Event) bool { return e.Kind == control.Turned && e.Node == "new" && e.Number == 12 })

	// It can make a kind that has no record, and has that until a new node wants it.
	old.host("another")
	old.expect(addOne("another"), "1 on old")
	fresh.host("another")
	fresh.awaitAnswerFrom("new", "another")
	fresh.expect(addOne("another"), "2 on new")
	old.kill()
}

// awaitAnswerFrom repeats a call that adds nothing, until that host has answered.
func (n *node) awaitAnswerFrom(host, kind string) {
	t := n.site.t
	t.Helper()
	limit := testutil.Within(t, t.Context(), testutil.Patience)
	for {
		reply := n.call(command{Do: "ask", Name: kind, Key: "k"})
		if strings.HasSuffix(reply, " on "+host) {
			return
		}
		if core.Sleep(limit, 100*time.Millisecond) != nil {
			t.Fatalf("%s's calls to %s still give %q", n.name, kind, reply)
		}
	}
}

func TestAStoreThatNeedsNoNewFormatRollsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fresh := s.start(current, "new")
	fresh.host(kinds...)
	fresh.expect(addOne("durable"), "1 on new")
	fresh.close()
	old := s.start(released, "old")
	old.host(kinds...)
	old.expect(addOne("durable"), "2 on old")
	old.expect(addOne("volatile"), "1 on old")
}
