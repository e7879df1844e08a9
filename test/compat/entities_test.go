package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/compat/control"
)

var kinds = []string{"durable", "volatile"}

func (n *node) host(kinds ...string) {
	n.site.t.Helper()
	for _, kind := range kinds {
		n.do(command{Do: "host", Name: kind})
	}
}

func TestCallsToEntitiesOfTheOtherVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		b.host(kinds...)
		for _, kind := range kinds {
			a.expect(command{Do: "ask", Name: kind, Key: "k", Count: 1}, "1 on b")
			a.do(command{Do: "tell", Name: kind, Key: "k", Count: 10})
			a.do(command{Do: "tell", Name: kind, Key: "k", Count: 100})
			for _, turn := range b.await(control.Turned, kind, 3) {
				testutil.Equal(t, turn.From, "a")
			}
			a.expect(command{Do: "ask", Name: kind, Key: "k", Count: 1000, Text: "remind"}, "1111 on b")
			testutil.Are(t, numbers(b.await(control.Turned, kind, 5)), 1, 11, 111, 1111, 2111)
		}
		a.expect(command{Do: "stats"}, nothingLost)
		b.expect(command{Do: "stats"}, nothingLost)
	})
}

func TestAnIDCountsOnceWhicheverVersionRepeatsIt(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		b.host(kinds...)
		for _, kind := range kinds {
			for _, n := range []*node{a, b, a} {
				n.expect(command{Do: "ask", Name: kind, Key: "k", Count: 1, CallID: "asked"}, "1 on b")
				n.expect(command{Do: "ask", Name: kind, Key: "k", Count: 2, CallID: "asked"}, "ErrIDReused")
			}
			for _, n := range []*node{a, b} {
				n.do(command{Do: "tell", Name: kind, Key: "k", Count: 10, CallID: "told"})
				n.do(command{Do: "tell", Name: kind, Key: "k", Count: 100}) // its turn comes after that of a second copy
			}
			b.await(control.Turned, kind, 4)
			a.expect(command{Do: "ask", Name: kind, Key: "k"}, "211 on b")
		}
	})
}

func TestATurnsErrorsKeepTheirIdentity(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		b.host(kinds...)
		for _, kind := range kinds {
			a.expect(command{Do: "ask", Name: kind, Key: "k", Text: "failure"}, "Failure 42 out of stock")
			a.expect(command{Do: "ask", Name: kind, Key: "k", Text: "error"}, "error: the disk is on fire")
			for _, name := range []string{
				"ErrCycle", "ErrSchema", "ErrNoStore", "ErrNotCommitted", "ErrIDReused", "ErrInvalid",
				"shareddata.ErrOutcomeUnknown", "shareddata.ErrSchema", "shareddata.ErrReentrant", "shareddata.ErrBusy",
			} {
				a.expect(command{Do: "ask", Name: kind, Key: "k", Text: name}, name)
			}
		}
	})
}

func TestBothVersionsShareAKindsKeys(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		a.host(kinds...)
		b.host(kinds...)
		for _, kind := range kinds {
			// Shards move to b for a while after it has been listed.
			for i := 0; !strings.HasSuffix(a.call(command{Do: "ask", Name: kind, Key: fmt.Sprint("probe ", i)}), " on b"); i++ {
				if i == 10_000 {
					t.Fatalf("no key of %s has moved to b", kind)
				}
			}
			hosts := map[string]bool{}
			for i := range 32 {
				c := command{Do: "ask", Name: kind, Key: fmt.Sprint(i), Count: 1}
				_, before, _ := strings.Cut(a.call(c), " on ")
				total, host, _ := strings.Cut(b.call(c), " on ")
				if kind == "durable" || host == before { // a volatile entity that moves forgets
					testutil.Equal(t, total, "2")
				}
				hosts[host] = true
			}
			testutil.Equal(t, fmt.Sprint(hosts), "map[a:true b:true]")
		}
	})
}

func TestStateIDsAndRemindersPassToTheOtherVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		a.host("durable")
		asked := command{Do: "ask", Name: "durable", Key: "k", Count: 1, Text: "remind later", CallID: "asked"}
		a.expect(asked, "1 on a")
		a.close()

		b.host("durable")
		b.expect(asked, "1 on a")
		asked.Count++
		b.expect(asked, "ErrIDReused")
		s.await("the reminder's turn", 2, func(e control.Event) bool { return e.Kind == control.Turned })
		b.expect(command{Do: "ask", Name: "durable", Key: "k"}, "2 on b")
	})
}

// An outside service may have been given a turn's ID before an upgrade, and be given it again afterwards.
func TestASendHasTheSameTurnIDOnBothVersions(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		a.host("sender")
		a.do(command{Do: "host", Name: "receiver", Text: "failing"})
		// A send's ID follows from that of a request which has one, and is otherwise the send's stamp.
		for key, id := range map[string]string{"with an ID": "asked", "without": ""} {
			b.expect(command{Do: "ask", Name: "sender", Key: key, Count: 1, Text: "send", Target: "receiver", CallID: id}, "1 on a")
			s.await("a try of "+key, 1, func(e control.Event) bool { return e.Kind == control.Tried && e.Key == key })
		}
		a.close()

		b.host("receiver")
		ids := map[string]string{}
		for _, turn := range b.await(control.Turned, "receiver", 2) {
			testutil.Equal(t, len(turn.Text), 32)
			ids[turn.Key] = turn.Text
		}
		for _, try := range s.all(control.Tried, "receiver") {
			testutil.Equal(t, try.Text, ids[try.Key])
		}
	})
}

func TestARequestHasTheSameTurnIDOnBothVersions(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, first, second version) {
		a, b := s.start(first, "a"), s.start(second, "b")
		asked := command{Do: "ask", Name: "durable", Key: "k", Count: 1, CallID: "asked"}
		a.do(command{Do: "host", Name: "durable", Text: "failing"})
		b.expect(asked, "error: this host fails")
		a.close()
		b.host("durable")
		b.expect(asked, "1 on b")
		testutil.Equal(t, b.await(control.Turned, "durable", 1)[0].Text, s.all(control.Tried, "durable")[0].Text)
	})
}
