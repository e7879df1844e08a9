package compat

import (
	"encoding/base64"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
	"github.com/vertigo/vertigo/test/compat/control"
)

func (s *site) startMember(v version, name string) *node {
	s.t.Helper()
	n := s.start(v, name)
	n.do(command{Do: "join"})
	return n
}

// stored reads a deployment from its failover record.
func (s *site) stored(name string) *wirev1.Deployment {
	conn := testutil.Must(nats.Connect(s.url))
	defer conn.Close()
	bucket := testutil.Must(testutil.Must(jetstream.New(conn)).KeyValue(s.t.Context(), "vertigo_failover_default"))
	key := "v1." + base64.RawURLEncoding.EncodeToString([]byte("default")) + ".d." + base64.RawURLEncoding.EncodeToString([]byte(name))
	var record wirev1.FailoverRecord
	testutil.OK(s.t, proto.Unmarshal(testutil.Must(bucket.Get(s.t.Context(), key)).Value(), &record))
	return record.GetDeployment()
}

// expectOneHolder checks that a deployment of one instance never ran twice at once, and that its tokens rose.
func (s *site) expectOneHolder(name string) {
	s.t.Helper()
	var last control.Event
	for _, e := range s.events.All() {
		if e.Name != name || e.Kind != control.Started && e.Kind != control.Stopped {
			continue
		}
		if e.Kind == control.Started && (last.Kind == control.Started || e.Token <= last.Token) {
			s.t.Errorf("%+v came after %+v", e, last)
		}
		last = e
	}
}

// startsUnderOneLease makes a deployment panic until it is held anew, and returns how often it had started.
func (n *node) startsUnderOneLease(name string) int {
	n.site.t.Helper()
	const most = 5
	for starts := 1; starts < most; starts++ {
		n.call(command{Do: "request", Name: name, Text: "panic"})
		if seen := n.await(control.Serving, name, starts+1); seen[starts].Token != seen[0].Token {
			return starts
		}
	}
	return most
}

func TestAFailoverRecordOpensWhole(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) { expectRecordsOpenWhole(t, s, first, second, first) })
}

// expectRecordsOpenWhole has the first version write records, the second run them, and the third undeploy one.
func expectRecordsOpenWhole(t *testing.T, s *site, first, second, third version) {
	settings := map[string]string{
		"plain":    "1 of loop, pool 0, config null",
		"grouped":  `3 of loop, pool 0, config {"city":"Zürich","id":9223372036854775809}`,
		"worker":   "1 of worker, pool 3, config null",
		"threaded": "1 of threaded, pool 5, config null",
		"brittle":  "1 of loop, pool 0, config null",
	}
	a, written := s.startMember(first, "a"), map[string]*wirev1.Deployment{}
	for name := range settings {
		a.do(command{Do: "deploy", Name: name})
		written[name] = s.stored(name)
	}
	a.close()

	b := s.startMember(second, "b") // it is told nothing, so all that it knows is from the records
	for name, want := range settings {
		b.await(control.Serving, name, int(written[name].GetInstances()))
		testutil.Equal(t, b.await(control.Started, name, 1)[0].Text, want)
		b.do(command{Do: "deploy", Name: name}) // refused unless its own options equal the stored ones
		if now := s.stored(name); !proto.Equal(now, written[name]) {
			t.Errorf("%v was rewritten as %v", written[name], now)
		}
	}
	testutil.Has(t, b.call(command{Do: "deploy", Name: "worker", Text: "threaded"}), "other options")
	b.expect(command{Do: "probe", Name: "grouped", Count: 6}, "1 at once")

	b.call(command{Do: "request", Name: "plain", Text: "panic"})
	for name, want := range map[string]int{"worker": 3, "threaded": 1, "brittle": 1} {
		if got := b.startsUnderOneLease(name); got != want {
			t.Errorf("%s started %d times before its panics ended it, want %d", name, got, want)
		}
	}
	b.expect(command{Do: "request", Name: "plain"}, "b, 0 bytes")
	testutil.Equal(t, len(b.await(control.Started, "plain", 1)), 1) // it resumed

	s.startMember(third, "c").do(command{Do: "undeploy", Name: "plain"})
	b.await(control.Stopped, "plain", 1)
	s.expectOneHolder("plain")
}

func TestRecentOptionsSurviveTheReleasesHolding(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	holder := s.startMember(current, "first")
	holder.do(command{Do: "deploy", Name: "recent"})
	for _, v := range []version{released, current} {
		holder.close()
		holder = s.startMember(v, string(v))
		holder.await(control.Serving, "recent", 1)
	}
	holder.do(command{Do: "deploy", Name: "recent"})
	d := s.stored("recent")
	testutil.Equal(t, d.GetSerial(), true)
	testutil.Equal(t, time.Duration(d.GetTaskLimitNanos()), 7*time.Second)
	testutil.Equal(t, time.Duration(d.GetDrainWaitNanos()), time.Second)
	s.expectOneHolder("recent")
}

func TestAHolderIsReplacedOnlyOnceItHasDied(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.startMember(first, "a"), s.startMember(second, "b")
		a.do(command{Do: "deploy", Name: "plain"})
		token := a.await(control.Serving, "plain", 1)[0].Token
		time.Sleep(control.Lease * 4 / 3) // b would take the lease by now if it could not see a's renewals
		testutil.Equal(t, len(s.all(control.Started, "plain")), 1)
		a.kill()
		if next := b.await(control.Serving, "plain", 1)[0].Token; next <= token {
			t.Errorf("token %d came after %d", next, token)
		}
	})
}

// The other way round is the upgrade being rolled back.
func TestARollingUpgradeUnderTraffic(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		launch := func(v version, i int) *node {
			n := s.startMember(v, fmt.Sprint(v, i))
			n.do(command{Do: "consume", Name: "work"})
			n.do(command{Do: "deploy", Name: "plain"})
			n.do(command{Do: "traffic", Name: "work", Text: "plain"})
			return n
		}
		nodes := []*node{launch(first, 0), launch(first, 1), launch(first, 2)}
		s.expectService(nodes)
		for i := range nodes {
			nodes[i].close()
			nodes[i] = launch(second, i)
			s.expectService(nodes)
		}
		for _, n := range nodes {
			n.close()
		}

		s.expectOneHolder("plain")
		type route struct{ from, to string }
		seen, next := map[control.Event]bool{}, map[route]int{}
		for _, e := range s.all(control.Got, "work") {
			message, way := control.Event{From: e.From, Number: e.Number}, route{e.From, e.Node}
			if seen[message] || e.Number < next[way] {
				t.Errorf("%+v came twice, or out of order", e)
			}
			seen[message], next[way] = true, e.Number+1
		}
	})
}

// expectService checks that traffic flows from each node to each, and that all are answered by the holder.
func (s *site) expectService(nodes []*node) {
	s.t.Helper()
	holder := s.await("a live holder", 1, func(e control.Event) bool {
		return e.Kind == control.Serving && slices.ContainsFunc(nodes, func(n *node) bool { return n.name == e.Node })
	})[0].Node
	for _, from := range nodes {
		from.expect(command{Do: "request", Name: "plain"}, holder+", 0 bytes")
		for _, to := range nodes {
			flows := func(e control.Event) bool { return e.From == from.name && e.Node == to.name }
			s.await("traffic from "+from.name+" to "+to.name, len(s.await("", 0, flows))+2, flows)
		}
	}
}
