package entity_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/proxy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// watcher is a goroutine's loop over Watch.
type watcher struct {
	states testutil.List[string]
	errors testutil.List[error]
	stop   func()
}

func watchJournal(t *testing.T, ctx context.Context, key string) *watcher {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	w := &watcher{stop: func() {
		cancel()
		<-ended
	}}
	go func() {
		defer close(ended)
		for state, err := range durableJournals.kind.Watch(ctx, key) {
			if err != nil {
				w.errors.Add(err)
			} else {
				w.states.Add(state.String())
			}
		}
	}()
	t.Cleanup(w.stop)
	return w
}

func (f *fixture) watch(key string) *watcher {
	defer synctest.Wait()
	return watchJournal(f.t, f.Ctx, key)
}

func (w *watcher) expect(t *testing.T, states ...string) {
	t.Helper()
	synctest.Wait()
	testutil.Are(t, w.states.All(), states...)
	testutil.Are(t, w.errors.All())
}

func (w *watcher) await(t *testing.T, state string) {
	t.Helper()
	w.states.Await(t, "the state "+state, func(got string) bool { return got == state })
}

func TestWatchGivesTheStateAndThenEachChange(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		testutil.Is(t, errors.Join(f.watch("a").errors.All()...), eventbus.ErrNoHandlers)
		f.serve(deleter)
		w := f.watch("a")
		w.expect(t, "")
		f.put("a", "x")
		w.expect(t, "", "x")
		f.put("b", "another key's")
		f.expect("a", "x")
		resume := f.disk.stall(errDiskFull)
		lost := f.add.RequestAsync(f.Ctx, "a", "lost")
		resume()
		testutil.Is(t, f.outcome(lost), entity.ErrNotCommitted)
		w.expect(t, "", "x")
		f.do("a", "")
		w.expect(t, "", "x", "")
		w.stop()
		testutil.Is(t, errors.Join(w.errors.All()...), context.Canceled)
	})
}

func TestASlowWatcherSkipsToTheLatest(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		var seen []string
		for state, err := range f.kind.Watch(f.Ctx, "a") {
			testutil.OK(t, err)
			seen = append(seen, state.String())
			if len(seen) == 2 {
				break
			}
			f.put("a", "x", "y", "z")
		}
		testutil.Are(t, seen, "", "x y z")
	})
}

func TestIdleWatchersCostTheStoreNothingAndKeepNoEntity(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		var watchers []*watcher
		for i := range 200 {
			f.put(strconv.Itoa(i%100), "x")
		}
		for i := range 200 {
			watchers = append(watchers, f.watch(strconv.Itoa(i%100)))
		}
		calls := f.disk.calls()
		time.Sleep(10 * time.Minute)
		testutil.Equal(t, f.disk.calls(), calls)
		f.put("7", "y")
		time.Sleep(time.Second)
		watchers[7].expect(t, "x x", "x x y")
		watchers[107].expect(t, "x x", "x x y")
		watchers[8].expect(t, "x x")
		testutil.Equal(t, f.Dead.Len(), 0)
	})
}

func TestWatchersOfOneKeyShareEachRead(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var reads testutil.List[string]
		f.serve(nil, entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
			reads.Add(call.Method)
			return next()
		}))
		var watchers []*watcher
		for range 50 {
			watchers = append(watchers, f.watch("a"))
		}
		time.Sleep(time.Second)
		watchers[49].stop() // which leads the others
		f.put("a", "x")
		for _, w := range watchers[:49] {
			w.expect(t, "", "x")
		}
		testutil.Are(t, reads.All()[50:], "add", "Watch")
	})
}

func TestAWatcherOutlastsTheLossOfALinkToNATS(t *testing.T) {
	s := newSite(t, durableJournals)
	host := s.hostNode("host", nil)
	link := testutil.Must(proxy.Start(strings.TrimPrefix(s.broker.URL(), "nats://")))
	t.Cleanup(link.Close)
	caller := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect("nats://"+link.Addr()))))
	t.Cleanup(func() { testutil.OK(t, caller.Close(context.Background())) })
	w := watchJournal(t, caller.Ctx, "a")
	w.await(t, "")
	for round := range 2 {
		link.Reset()
		testutil.Must(s.add.Request(host.Ctx, "a", strconv.Itoa(round)))
		w.await(t, numbered(round+1))
	}
	testutil.Are(t, w.errors.All())
}

func TestAWatcherOutlastsItsHostAndAnOutage(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		w := f.watch("a")
		testutil.Takes(t, 0, func() { f.undeploy(d) })
		time.Sleep(5 * time.Minute)
		f.Deploy(f.host(func(*journalTurn, string) error { panic("a crash") }), deploy.Supervise(actor.Restart(5, time.Minute)))
		testutil.Says(t, f.try("a", "lost"), "a crash")
		f.put("a", "x")
		time.Sleep(time.Second)
		w.expect(t, "", "x")
		f.disk.set(storeFaults{read: errDiskBroken})
		f.put("a", "y")
		time.Sleep(5 * time.Minute)
		f.disk.set(storeFaults{})
		time.Sleep(time.Second)
		w.expect(t, "", "x", "x y")
	})
}

func TestAWatchInATaskSuspendsOnlyThatAndEndsWithTheStop(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var seen []string
		d := f.Deploy(func(ctx *vertigo.Context) error {
			testutil.OK(t, f.host(nil)(ctx))
			ctx.Spawn(func(ctx context.Context) error {
				for state, err := range f.kind.Watch(ctx, "a") {
					if err != nil {
						return err
					}
					seen = append(seen, state.String())
				}
				return nil
			})
			return nil
		})
		synctest.Wait()
		f.put("a", "x")
		synctest.Wait()
		testutil.Takes(t, 0, func() { f.undeploy(d) })
		testutil.Are(t, seen, "", "x")
		testutil.Equal(t, f.Panics.Len(), 0)
	})
}

func TestReadsAndWatchersFollowTheirKeysBetweenNodes(t *testing.T) {
	const keys = 16
	s := newSite(t, durableJournals)
	caller, last := s.node(), s.hostNode("0", nil)
	var watchers []*watcher
	for key := range keys {
		watchers = append(watchers, watchJournal(t, caller.Ctx, strconv.Itoa(key)))
		watchers[key].await(t, "")
	}
	for round := range 3 {
		next := s.hostNode(fmt.Sprint(round+1), nil)
		for key := range keys {
			testutil.Must(s.add.Request(next.Ctx, strconv.Itoa(key), strconv.Itoa(round)))
			state, _, err := s.kind.Get(caller.Ctx, strconv.Itoa(key))
			testutil.OK(t, err)
			testutil.Equal(t, state.String(), numbered(round+1))
			watchers[key].await(t, numbered(round+1))
		}
		testutil.OK(t, last.Close(context.Background()))
		last = next
	}
	for _, w := range watchers {
		testutil.Are(t, w.states.All(), "", "0", "0 1", "0 1 2")
		testutil.Are(t, w.errors.All())
	}
	testutil.Equal(t, caller.Dead.Len(), 0)
}
