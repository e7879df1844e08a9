package compat

import (
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/compat/control"
)

type command = control.Command

const (
	large       = 900_000
	nothingLost = "undelivered 0, missed 0, dead letters 0"
)

func numbers(events []control.Event) (all []int) {
	for _, e := range events {
		all = append(all, e.Number)
	}
	return all
}

// expectAll checks that the node gets what c made another send: whole, once and in order.
func (n *node) expectAll(c command, from *node) {
	t := n.site.t
	t.Helper()
	got := n.await(control.Got, c.Name, c.Count)
	testutil.Are(t, numbers(got), testutil.Count(c.Count)...)
	if at := slices.IndexFunc(got, func(e control.Event) bool { return e.From != from.name || e.Size != c.Size }); at >= 0 {
		t.Errorf("%+v arrived as %+v", c, got[at])
	}
}

func TestSendsAndPublishes(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		for _, c := range []command{
			{Do: "send", Name: "small", Count: 2000},
			{Do: "send", Name: "large", Count: 5, Size: large},
			{Do: "publish", Name: "news", Count: 500},
			{Do: "publish", Name: "large news", Count: 2, Size: large},
		} {
			consumers := []*node{b}
			if c.Do == "publish" {
				consumers = append(consumers, a)
			}
			for _, n := range consumers {
				n.do(command{Do: "consume", Name: c.Name})
			}
			a.do(c)
			for _, n := range consumers {
				n.expectAll(c, a)
			}
		}
		a.expect(command{Do: "stats"}, nothingLost)
		b.expect(command{Do: "stats"}, nothingLost)
	})
}

// A sender whose credit did not come back would stop at the consumer's capacity, or at 32 MiB.
func TestTrafficGoesOnPastAnyCredit(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		b.do(command{Do: "consume", Name: "narrow", Count: 8})
		for round := 1; round <= 10; round++ {
			a.do(command{Do: "send", Name: "narrow", Count: 4, Size: large})
			b.await(control.Got, "narrow", 4*round)
		}
		b.close()
		a.expect(command{Do: "stats"}, nothingLost)
	})
}

func TestRequestsFailuresAndConversations(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		a.expect(command{Do: "request", Name: "b"}, "b heard a, 0 bytes")
		a.expect(command{Do: "request", Name: "b", Size: large}, "b heard a, 900000 bytes")
		a.expect(command{Do: "request", Name: "b", Size: 2 * large}, "ErrTooLarge, delivered false")
		a.expect(command{Do: "converse", Name: "b"}, "who is it? b greets a")
		for text, want := range map[string]string{
			"protobuf": "b read protobuf",
			"failure":  "Failure 42 out of stock",
			"error":    "error: the disk is on fire",
			"mistyped": "ErrType, delivered false",
			"oversize": "ErrTooLarge, delivered true",
			"hold":     "ErrTimeout, delivered true",
		} {
			a.expect(command{Do: "request", Name: "b", Text: text}, want)
		}
		testutil.Equal(t, b.await(control.Holding, "", 1)[0].Text, "deadline true")
		b.await(control.Ended, "", 1)
	})
}

func TestCancellationReachesTheHandlerAndDisturbsNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		a.expect(command{Do: "cancel", Name: "b"}, "Canceled, delivered true")
		testutil.Equal(t, b.await(control.Ended, "", 1)[0].Text, "context canceled")
		a.expect(command{Do: "request", Name: "b"}, "b heard a, 0 bytes") // so b has read whatever a sent before
		a.expect(command{Do: "stats"}, nothingLost)
	})
}

func TestAGroupGetsOneCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old, a, b := s.start(released, "old"), s.start(current, "a"), s.start(current, "b")
	for publisher, members := range map[*node][]*node{old: {a, a, b, old}, b: {a, a, b, old}} {
		news := command{Do: "publish", Name: "news of " + publisher.name, Count: 300}
		old.do(command{Do: "consume", Name: news.Name})
		for _, n := range members {
			n.do(command{Do: "consume", Name: news.Name, Text: "billing"})
		}
		publisher.do(news)
		s.await("the copies for no group", news.Count, func(e control.Event) bool { return e.Name == news.Name && e.Text == "" })
		s.await("the group's share", news.Count, func(e control.Event) bool { return e.Name == news.Name && e.Text == "billing" })
	}
	sends := command{Do: "send", Name: "jobs", Count: 100}
	a.do(command{Do: "consume", Name: sends.Name, Text: "billing"})
	old.do(sends)
	a.expectAll(sends, old)

	for _, n := range []*node{old, a, b} {
		n.expect(command{Do: "stats"}, nothingLost)
		n.close() // after which no second copy can come
	}
	for _, name := range []string{"news of old", "news of b"} {
		alone := numbers(slices.DeleteFunc(s.all(control.Got, name), func(e control.Event) bool { return e.Text != "" }))
		testutil.Are(t, alone, testutil.Count(300)...)
		shared := numbers(slices.DeleteFunc(s.all(control.Got, name), func(e control.Event) bool { return e.Text == "" }))
		slices.Sort(shared)
		if !slices.Equal(shared, testutil.Count(300)) {
			t.Errorf("the group got %d copies of the 300 in %q", len(shared), name)
		}
	}
}
