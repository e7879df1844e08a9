package entity_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// blocker is sleeper, but keeps its thread.
func blocker(_ *journalTurn, line string) error {
	time.Sleep(testutil.Must(time.ParseDuration(line)))
	return nil
}

func (f *fixture) serveInParallel(then script, opts ...entity.Option) *deploy.Deployment {
	f.t.Helper()
	return f.Deploy(f.host(then, opts...), deploy.MultiThreadedWorker())
}

func TestKeysOfAParallelHostMeetAtABarrier(t *testing.T) {
	const keys = 200 // more than there are shards, so some share one
	for _, way := range []string{"request", "send"} {
		t.Run(way, func(t *testing.T) {
			runBoth(t, func(t *testing.T, f *fixture) {
				var barrier sync.WaitGroup
				barrier.Add(keys)
				f.serveInParallel(func(*journalTurn, string) error {
					barrier.Done()
					barrier.Wait()
					return nil
				})
				for key := range keys {
					if way == "send" {
						testutil.OK(t, f.act.Send(f.Ctx, strconv.Itoa(key), "met"))
					} else {
						f.act.RequestAsync(f.Ctx, strconv.Itoa(key), "met")
					}
				}
				for key := range keys {
					f.expect(strconv.Itoa(key), "met")
				}
			})
		})
	}
}

func TestAParallelHostGivesAKeyOneTurnAtATimeAndInOrder(t *testing.T) {
	const keys, calls = 8, 60
	runBoth(t, func(t *testing.T, f *fixture) {
		var inTurn [keys]atomic.Int32
		var followed [keys][]string // with no lock, since a key's functions do not overlap
		f.serveInParallel(func(turn *journalTurn, line string) error {
			key := testutil.Must(strconv.Atoi(turn.Key))
			testutil.Equal(t, inTurn[key].Add(1), 1)
			defer inTurn[key].Add(-1)
			runtime.Gosched()
			turn.AfterCommit(func(context.Context) {
				time.Sleep(time.Duration(calls-len(followed[key])) * time.Millisecond)
				followed[key] = append(followed[key], line)
			})
			return f.add.Send(turn, "copy of "+turn.Key, line)
		})
		var callers sync.WaitGroup
		for key := range keys {
			callers.Go(func() {
				for i := range calls {
					line := strconv.Itoa(i)
					for range 2 {
						f.act.RequestAsync(f.Ctx, strconv.Itoa(key), line, entity.ID(line))
					}
				}
			})
		}
		callers.Wait()
		time.Sleep(time.Minute)
		for key := range keys {
			f.expect(strconv.Itoa(key), numbered(calls))
			f.expect("copy of "+strconv.Itoa(key), numbered(calls))
			testutil.Equal(t, strings.Join(followed[key], " "), numbered(calls))
		}
	})
}

func TestAnAfterCommitFunctionOfAParallelHostCannotHoldUpTheNextOne(t *testing.T) {
	eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
		second := future.NewPromise[bool](nil)
		f.serveInParallel(func(turn *journalTurn, _ string) error {
			turn.AfterCommit(func(ctx context.Context) {
				testutil.OK(t, testutil.Err(second.Future().Await(ctx)))
				testutil.OK(t, testutil.Err(f.add.Request(ctx, "a", "after")))
			})
			turn.AfterCommit(func(context.Context) { mischief() })
			turn.AfterCommit(func(context.Context) { second.Complete(true) })
			return nil
		})
		f.do("a", "first")
		f.expect("a", "first after")
	})
}

func TestAFailedTurnOfAParallelHostLeavesItsQueueToTheNextLife(t *testing.T) {
	for name, fail := range map[string]func(){"panic": func() { panic("broken") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			runBoth(t, func(t *testing.T, f *fixture) {
				const rounds = 20
				var lives atomic.Int32
				f.Deploy(func(ctx *vertigo.Context) error {
					life := strconv.Itoa(int(lives.Add(1)))
					return f.host(func(_ *journalTurn, line string) error {
						if line == "fail" {
							time.Sleep(time.Second)
							fail()
						}
						testutil.Equal(t, life, line)
						return nil
					})(ctx)
				}, deploy.MultiThreadedWorker(), deploy.Supervise(actor.Restart(rounds, time.Second)))
				for round := range rounds {
					crash := f.begin("a", "fail")
					queued := f.act.RequestAsync(f.Ctx, "a", strconv.Itoa(round+2), eventbus.Timeout(time.Hour))
					testutil.Says(t, f.outcome(crash), name)
					testutil.OK(t, f.outcome(queued))
				}
				testutil.Equal(t, f.Panics.Len(), rounds)
			})
		})
	}
}

func TestABlockedTurnOfAParallelHostIsReportedAtItsLimit(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serveInParallel(blocker, entity.TurnLimit(time.Second))
		slow := f.begin("a", "5s")
		testutil.Takes(t, time.Second/2, func() { f.do("b", "500ms") })
		time.Sleep(time.Second)
		testutil.Has(t, f.Log(), "run out of time")
		failsWith(t, f.outcome(slow), eventbus.ErrTimeout, true)
	})
}

func TestAStopWaitsForBlockedTurnsAndWhatFollowsThem(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		const keys = 30
		var followed atomic.Int32
		d := f.serveInParallel(func(turn *journalTurn, line string) error {
			turn.AfterCommit(func(context.Context) { followed.Add(1) })
			return blocker(turn, line)
		})
		var asked []*future.Future[int]
		for key := range keys {
			asked = append(asked, f.begin(strconv.Itoa(key), "1s"), f.begin(strconv.Itoa(key), "2s"))
		}
		testutil.Takes(t, 3*time.Second, func() { f.undeploy(d) })
		testutil.Equal(t, followed.Load(), 2*keys)
		for _, reply := range asked {
			testutil.OK(t, f.outcome(reply))
		}
	})
}

func TestAStopPastItsDeadlineLeavesABlockedTurnItsKey(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serveInParallel(blocker)
		blocked := f.begin("a", "20s")
		testutil.Is(t, d.Undeploy(testutil.Within(t, context.Background(), time.Second)), context.DeadlineExceeded)
		f.serveInParallel(blocker)
		f.do("a", "0s")
		testutil.OK(t, f.outcome(blocked))
		f.expect("a", "20s 0s")
	})
}

func TestKeysWithBlockedTurnsMoveToAnotherNodeOnlyOnceThoseHaveEnded(t *testing.T) {
	const keys = 12
	s := newSite(t, durableJournals)
	began, release := make(chan string, keys), make(chan struct{})
	old, next := s.node(), s.node()
	leaving := old.Deploy(s.host(func(turn *journalTurn, line string) error {
		if line == "blocked" {
			began <- turn.Key
			<-release
		}
		return nil
	}, s.whose.View(func(*journalTurn, struct{}) (string, error) { return "old", nil })), deploy.MultiThreadedWorker())
	var asked []*future.Future[int]
	ask := func(line string) {
		for key := range keys {
			asked = append(asked, s.act.RequestAsync(next.Ctx, strconv.Itoa(key), line, eventbus.Timeout(testutil.Patience)))
		}
	}
	ask("blocked")
	for range keys {
		testutil.Receive(t, began)
	}
	next.Deploy(s.host(func(*journalTurn, string) error { return nil },
		s.whose.View(func(*journalTurn, struct{}) (string, error) { return "next", nil })), deploy.MultiThreadedWorker())
	for key := keys; testutil.Must(s.whose.Request(next.Ctx, strconv.Itoa(key), struct{}{})) != "next"; { // until the move is under way
		key++
	}
	stopped := make(chan error, 1)
	go func() { stopped <- leaving.Undeploy(context.Background()) }()
	ask("queued")
	close(release)
	for i, reply := range asked {
		testutil.Equal(t, testutil.Must(reply.Await(next.Ctx)), 1+i/keys)
	}
	testutil.OK(t, testutil.Receive(t, stopped))
	for key := range keys {
		testutil.Equal(t, testutil.Must(s.read.Request(next.Ctx, strconv.Itoa(key), struct{}{})), "blocked queued")
	}
}

func TestTheKitRunsBlockedTurnsInParallel(t *testing.T) {
	for _, j := range []journals{durableJournals, volatileJournals} {
		actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
			testutil.Must(deploy.Func(k.Context(), j.host(blocker), deploy.MultiThreadedWorker()))
			var asked []*future.Future[int]
			for i := range 10 {
				asked = append(asked, j.act.RequestAsync(k.Context(), strconv.Itoa(i%5), "1s"))
			}
			testutil.Takes(t, 2*time.Second, func() {
				for i, reply := range asked {
					testutil.Equal(t, testutil.Must(reply.Await(k.Context())), 1+i/5)
				}
			})
		})
	}
}

func TestEachEffectOfAParallelHostCountsOnceThroughReboots(t *testing.T) {
	actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
		j, keys := durableJournals, []string{"a", "b", "c"}
		start := j.host(func(turn *journalTurn, line string) error {
			turn.AfterCommit(func(context.Context) {})
			return errors.Join(blocker(turn, "1ms"), j.add.Send(turn, "copy of "+turn.Key, line))
		})
		testutil.Must(deploy.Func(k.Context(), start, deploy.MultiThreadedWorker()))
		for i := range 4 {
			for _, key := range keys {
				testutil.OK(t, j.act.Send(k.Context(), key, strconv.Itoa(i)))
			}
			if i%2 == 1 {
				k.Advance(time.Millisecond)
				k.Reboot()
				testutil.Must(deploy.Func(k.Context(), start, deploy.MultiThreadedWorker()))
			}
		}
		k.Advance(time.Minute)
		for _, key := range keys {
			testutil.Equal(t, testutil.Must(j.read.Request(k.Context(), "copy of "+key, struct{}{})), numbered(4))
		}
	})
}

func TestAPoolThatTheProgramSizedBoundsParallelTurns(t *testing.T) {
	twoAtATime := func(t *testing.T, f *fixture, opts ...deploy.Option) {
		f.Deploy(f.host(blocker), append(opts, deploy.MultiThreadedWorker())...)
		testutil.Takes(t, 3*time.Second, func() {
			var turns sync.WaitGroup
			for key := range 6 {
				turns.Go(func() { testutil.OK(t, testutil.Err(f.act.Request(f.Ctx, strconv.Itoa(key), "1s"))) })
			}
			turns.Wait()
		})
	}
	runOn(t, newFaultyStore(), volatileJournals, func(t *testing.T, f *fixture) { twoAtATime(t, f, deploy.Pool("own", 2)) })
	runOn(t, newFaultyStore(), volatileJournals, func(t *testing.T, f *fixture) { twoAtATime(t, f) }, vertigo.WithWorkers(2))
}

func TestAKeysAfterCommitFunctionsKeepTheirOrderFromOneParallelHostToTheNext(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var begun testutil.List[int]
		announce := func(turn *journalTurn, line string) error {
			turn.AfterCommit(func(context.Context) {
				begun.Add(testutil.Must(strconv.Atoi(line)))
				time.Sleep(10 * time.Millisecond)
			})
			return nil
		}
		f.serveInParallel(announce)
		for n := range 20 {
			if n == 10 { // about half of the keys move to it
				f.serveInParallel(announce)
			}
			for key := range 8 {
				f.do(strconv.Itoa(key), strconv.Itoa(100*key+n))
			}
		}
		time.Sleep(time.Second)
		for key := range 8 {
			own := slices.DeleteFunc(begun.All(), func(n int) bool { return n/100 != key })
			testutil.Equal(t, len(own), 20)
			testutil.Equal(t, slices.IsSorted(own), true)
		}
	})
}
