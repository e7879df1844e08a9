package entity_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

// site is nodes on one real NATS server, with the store in its JetStream. Its tests run in real time.
type site struct {
	journals
	t      *testing.T
	broker *testbroker.Broker
	whose  entity.Method[journal, struct{}, string] // replies with the name of the node that has the key
}

func newSite(t *testing.T, j journals) *site {
	t.Parallel()
	return &site{j, t, testbroker.Start(t), entity.NewMethod[struct{}, string](j.kind, "whose")}
}

func onEachSite(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("durable", func(t *testing.T) { test(t, newSite(t, durableJournals)) })
	t.Run("volatile", func(t *testing.T) { test(t, newSite(t, volatileJournals)) })
}

func (s *site) node() *testutil.Runtime {
	r := testutil.New(s.t, vertigo.WithCluster(testutil.Must(cluster.Connect(s.broker.URL()))))
	s.t.Cleanup(func() { testutil.OK(s.t, r.Close(context.Background())) })
	return r
}

func (s *site) serve(r *testutil.Runtime, name string, then script) *deploy.Deployment {
	return r.Deploy(s.host(then, s.whose.View(func(*journalTurn, struct{}) (string, error) { return name, nil })), deploy.Instances(2))
}

func (s *site) hostNode(name string, then script) *testutil.Runtime {
	r := s.node()
	s.serve(r, name, then)
	return r
}

const sampledKeys = 1024

func (s *site) owners(from *testutil.Runtime) (byKey []string, counts map[string]int) {
	var asked []*future.Future[string]
	for key := range sampledKeys {
		asked = append(asked, s.whose.RequestAsync(from.Ctx, strconv.Itoa(key), struct{}{}))
	}
	counts = map[string]int{}
	for _, answer := range asked {
		byKey = append(byKey, testutil.Must(answer.Await(from.Ctx)))
		counts[byKey[len(byKey)-1]]++
	}
	return byKey, counts
}

// settled asks until the keys are within a quarter of even on so many nodes, which is when the moves are over.
func (s *site) settled(from *testutil.Runtime, nodes int) []string {
	s.t.Helper()
	var last []string
	for limit := testutil.Within(s.t, context.Background(), testutil.Patience); limit.Err() == nil; {
		owners, counts := s.owners(from)
		shares := slices.Collect(maps.Values(counts))
		if len(shares) == nodes && slices.Min(shares)*nodes > sampledKeys*3/4 && slices.Equal(owners, last) {
			return owners
		}
		last = owners
	}
	s.t.Fatalf("the keys never spread evenly over %d nodes", nodes)
	return nil
}

// keyOn returns the first key that a node has.
func keyOn(owners []string, node string) string { return strconv.Itoa(slices.Index(owners, node)) }

func TestKeysSpreadOverTheHostsAndOnlyANewcomersShareMoves(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		caller := s.node()
		failsWith(t, testutil.Err(s.add.Request(caller.Ctx, "a", "x")), eventbus.ErrNoHandlers, false)
		first, second := s.hostNode("first", nil), s.node()
		d := s.serve(second, "second", nil)
		before := s.settled(caller, 2)
		third := s.hostNode("third", nil)
		for key, owner := range s.settled(first, 3) {
			if owner != before[key] && owner != "third" {
				t.Fatalf("key %d moved from %s to %s", key, before[key], owner)
			}
		}
		testutil.OK(t, d.Undeploy(context.Background()))
		testutil.OK(t, third.Close(context.Background()))
		s.settled(second, 1)
		testutil.OK(t, first.Close(context.Background()))
		failsWith(t, testutil.Err(s.add.Request(caller.Ctx, "a", "x")), eventbus.ErrNoHandlers, false)
	})
}

func TestNoCallFailsOrIsOvertakenWhileNodesComeAndGo(t *testing.T) {
	const keys, inFlight = 16, 8
	s := newSite(t, durableJournals)
	// Each turn asks another key, so that shards drain while turns need them, and also sends to a third.
	script := func(turn *journalTurn, line string) error {
		turn.State.Lines = []string{line}
		_, err := s.read.Request(turn, "asked by "+turn.Key, struct{}{})
		return errors.Join(err, s.add.Send(turn, "copy of "+turn.Key, line))
	}
	caller, last := s.hostNode("caller", script), s.hostNode("0", script)
	var over atomic.Bool
	var callers sync.WaitGroup
	sent := make([]int, keys)
	for key := range keys {
		callers.Go(func() {
			for !over.Load() {
				var replies []*future.Future[int]
				for range inFlight {
					replies = append(replies, s.act.RequestAsync(caller.Ctx, strconv.Itoa(key), strconv.Itoa(sent[key])))
					sent[key]++
				}
				for _, reply := range replies {
					if _, err := reply.Await(caller.Ctx); err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	for i := range 4 {
		next := s.hostNode(strconv.Itoa(i+1), script)
		testutil.OK(t, last.Close(context.Background()))
		last = next
	}
	over.Store(true)
	callers.Wait()

	delivered := make(chan string, keys)
	s.serve(s.node(), "late", script)
	done := entity.NewMethod[string, bool](markers, "done")
	caller.Deploy(func(ctx *vertigo.Context) error {
		return markers.Host(ctx, done.Handle(func(turn *entity.Turn[int], _ string) (bool, error) {
			lines, err := s.read.Request(turn, "copy of "+turn.Key, struct{}{})
			if want := numbered(sent[testutil.Must(strconv.Atoi(turn.Key))]); err != nil || len(lines) < len(want) {
				return false, fmt.Errorf("not yet: %w", err) // so it is tried again
			} else if lines != want {
				t.Errorf("key %s has %.300q", turn.Key, lines)
			}
			delivered <- turn.Key
			return true, nil
		}))
	})
	for key := range keys {
		testutil.OK(t, done.Send(caller.Ctx, strconv.Itoa(key), ""))
	}
	for range keys {
		testutil.Receive(t, delivered)
	}
}

var markers = entity.NewKind[int]("marker")

func TestErrorsHeadersAndIDsCrossNodes(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		script := func(turn *journalTurn, line string) error {
			if turn.Header("Refuse") != "" {
				return &eventbus.Failure{Code: 409, Message: turn.Header("Refuse")}
			}
			if line == "" {
				return nil
			}
			return testutil.Err(s.act.Request(turn, line, turn.Key))
		}
		near, far := s.hostNode("near", script), s.hostNode("far", script)
		owners := s.settled(near, 2)
		here, there := keyOn(owners, "near"), keyOn(owners, "far")

		failure, _ := errors.AsType[*eventbus.Failure](testutil.Err(s.act.Request(near.Ctx, there, "", eventbus.Header("Refuse", "no"))))
		testutil.Equal(t, *failure, eventbus.Failure{Code: 409, Message: "no"})
		failsWith(t, testutil.Err(s.act.Request(near.Ctx, there, here)), entity.ErrCycle, true)
		failsWith(t, testutil.Err(entity.NewMethod[int, int](s.kind, "unknown").Request(near.Ctx, there, 1)), eventbus.ErrNoHandlers, false)
		failsWith(t, testutil.Err(entity.NewMethod[chan int, int](s.kind, "add").Request(near.Ctx, there, nil)), eventbus.ErrType, false)

		first := testutil.Must(s.add.Request(near.Ctx, there, "once", entity.ID("id")))
		testutil.Equal(t, testutil.Must(s.add.Request(far.Ctx, there, "once", entity.ID("id"))), first)
		testutil.Is(t, testutil.Err(s.add.Request(near.Ctx, there, "other", entity.ID("id"))), entity.ErrIDReused)
	})
}

func TestASendReachesAnotherNodeAndACancelledRequestNeverBegins(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		began, release := make(chan string, 4), future.NewPromise[bool](nil)
		s.hostNode("host", func(turn *journalTurn, line string) error {
			began <- line
			return testutil.Err(release.Future().Await(turn))
		})
		caller := s.node()
		testutil.OK(t, s.act.Send(caller.Ctx, "a", "sent"))
		testutil.Equal(t, testutil.Receive(t, began), "sent")
		testutil.Must(s.read.Request(caller.Ctx, "b", struct{}{})) // the caller knows the owners now

		ctx, cancel := context.WithCancel(caller.Ctx)
		cancelled := s.act.RequestAsync(ctx, "a", "cancelled")
		cancel()
		testutil.Is(t, testutil.Err(cancelled.Await(caller.Ctx)), context.Canceled)
		testutil.Must(s.read.Request(caller.Ctx, "b", struct{}{})) // which follows the cancellation there
		release.Complete(true)
		testutil.Equal(t, testutil.Must(s.read.Request(caller.Ctx, "a", struct{}{})), "sent")
	})
}

func TestRemindersAndParkedSendsMoveWithTheirKey(t *testing.T) {
	s := newSite(t, durableJournals)
	turns := make(chan string, 8)
	old := s.hostNode("old", func(turn *journalTurn, line string) error {
		if line == "parked" {
			defer func() { turns <- "refused" }()
			return &eventbus.Failure{Code: 400}
		}
		return s.act.Remind(turn, "r", fromNow(500*time.Millisecond), "reminded") // again and again, while it has the key
	})
	caller := s.node()
	testutil.OK(t, s.act.Send(caller.Ctx, "a", "parked"))
	testutil.Receive(t, turns)
	testutil.Must(s.act.Request(caller.Ctx, "a", "remind"))
	testutil.OK(t, old.Close(context.Background()))

	s.hostNode("new", func(turn *journalTurn, line string) error {
		turn.AfterCommit(func(context.Context) { turns <- line })
		return nil
	})
	testutil.Equal(t, testutil.Receive(t, turns), "reminded")
	for d, err := range s.kind.Stuck(caller.Ctx) {
		testutil.OK(t, errors.Join(err, d.Retry(caller.Ctx)))
	}
	testutil.Equal(t, testutil.Receive(t, turns), "parked")
}

func TestANodeWithNoWorkClosesCleanlyAfterItsStoreHasGone(t *testing.T) {
	s := newSite(t, durableJournals)
	first, second := s.hostNode("first", nil), s.hostNode("second", nil)
	s.settled(first, 2)
	testutil.OK(t, s.broker.Close())
	testutil.OK(t, errors.Join(first.Close(context.Background()), second.Close(context.Background())))
}

func TestACloseWaitsForOutsideCodesRequestToAnotherNode(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		began, outcome := make(chan string, 1), make(chan error, 1)
		s.hostNode("host", func(turn *journalTurn, line string) error {
			began <- line
			return sleeper(turn, line)
		})
		caller := s.node()
		go func() { outcome <- testutil.Err(s.act.Request(caller.Ctx, "a", "100ms")) }()
		testutil.Receive(t, began)
		testutil.OK(t, caller.Close(context.Background()))
		testutil.OK(t, testutil.Receive(t, outcome))
	})
}

func TestACallPastWhatNATSCarriesIsRefused(t *testing.T) {
	t.Parallel()
	s := &site{journals: volatileJournals, t: t, broker: testbroker.Configured(t, "max_payload: 65536")}
	host := s.node()
	host.Deploy(s.host(nil))
	caller, long := s.node(), fmt.Sprintf("%070000d", 0)
	failsWith(t, testutil.Err(s.add.Request(caller.Ctx, "a", long)), eventbus.ErrTooLarge, false)
	testutil.Must(s.add.Request(host.Ctx, "a", long))
	failsWith(t, testutil.Err(s.read.Request(caller.Ctx, "a", struct{}{})), eventbus.ErrTooLarge, true)
}

func TestAClusterRefusesAStoreThatItsNodesCannotShare(t *testing.T) {
	s := newSite(t, durableJournals)
	_, err := vertigo.New(vertigo.WithCluster(testutil.Must(cluster.Connect(s.broker.URL()))), vertigo.WithStore(store.Memory()))
	testutil.Says(t, err, "cannot share a memory store")
}
