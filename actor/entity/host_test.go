package entity_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestHostRefusesWhatCannotWork(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		other := journalsOf(entity.NewKind[journal]("other"))
		upgrade := func(int, []byte) (journal, error) { return journal{}, nil }
		for says, option := range map[string]entity.Option{
			"another kind's":      other.add.Handle(addLine),
			"two handlers":        f.add.Handle(addLine),
			"is nil":              f.act.Handle(nil),
			"name of a method":    entity.NewMethod[string, int](f.kind, "").Handle(addLine),
			"not made by":         entity.Method[journal, string, int]{}.Handle(addLine),
			"IdleAfter":           entity.IdleAfter(0),
			"MaxActive":           entity.MaxActive(0),
			"cannot be -1":        entity.Schema(-1, upgrade),
			"function is nil":     entity.Schema[journal](1, nil),
			"not this kind's sta": entity.Schema(1, func(int, []byte) (int, error) { return 0, nil }),
		} {
			testutil.Says(t, testutil.Err(deploy.Func(f.Ctx, f.host(nil, option))), says, `"journal"`)
		}
		testutil.Says(t, testutil.Err(deploy.Func(f.Ctx, volatileJournals.host(nil, entity.Schema(1, upgrade)))), "no Schema")
		testutil.Says(t, entity.NewKind[int](strings.Repeat("x", 101)).Host(f.Ctx), "name of a kind")
		testutil.Says(t, f.kind.Host(nil), "nil")
		testutil.Says(t, testutil.Err(deploy.Func(f.Ctx, func(ctx *vertigo.Context) error {
			return errors.Join(f.host(nil)(ctx), f.host(nil)(ctx))
		})), "hosts it already")
		failsWith(t, f.try("a", "x"), eventbus.ErrNoHandlers, false)
	})
}

func TestOnlyADurableKindNeedsAStore(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		err := testutil.Err(deploy.Func(r.Ctx, durableJournals.host(nil)))
		testutil.Is(t, err, entity.ErrNoStore)
		testutil.Says(t, err, "WithStore")
		testutil.Is(t, durableJournals.add.Send(r.Ctx, "a", "x"), entity.ErrNoStore)
		testutil.Is(t, testutil.Err(durableJournals.add.Request(r.Ctx, "a", "x")), entity.ErrNoStore)
		r.Deploy(volatileJournals.host(nil))
		testutil.Equal(t, testutil.Must(volatileJournals.add.Request(r.Ctx, "a", "x")), 1)
	})
}

// eachHost runs test for each way to deploy one.
func eachHost(t *testing.T, test func(*testing.T, *fixture, []deploy.Option)) {
	t.Helper()
	t.Parallel()
	for name, opts := range map[string][]deploy.Option{
		"loop": nil, "worker": {deploy.Worker()}, "serial": {deploy.Serial()}, "multi-threaded": {deploy.MultiThreadedWorker()},
	} {
		t.Run(name, func(t *testing.T) { runDurable(t, func(t *testing.T, f *fixture) { test(t, f, opts) }) })
	}
}

func TestEachKeyBelongsToOneInstanceWhoseFieldsNeedNoLock(t *testing.T) {
	eachHost(t, func(t *testing.T, f *fixture, opts []deploy.Option) {
		var mu sync.Mutex
		var owned testutil.List[map[string]int]
		d := f.Deploy(func(ctx *vertigo.Context) error {
			turns := map[string]int{}
			owned.Add(turns)
			return f.host(func(turn *journalTurn, _ string) error {
				if ctx.Kind() == vertigo.MultiThreadedWorker {
					mu.Lock()
					turns[turn.Key]++
					mu.Unlock()
				} else {
					turns[turn.Key]++
				}
				testutil.Equal(t, vertigo.FromContext(turn), ctx)
				return turn.Sync()
			})(ctx)
		}, append(opts, deploy.Instances(4))...)
		for i := range 200 {
			f.act.RequestAsync(f.Ctx, strconv.Itoa(i), "x")
			testutil.OK(t, f.act.Send(f.Ctx, strconv.Itoa(i), "x"))
		}
		synctest.Wait()
		f.undeploy(d)
		keys := 0
		for _, turns := range owned.All() {
			keys += len(turns)
			testutil.Equal(t, len(turns) > 25, true)
			testutil.Are(t, slices.Compact(slices.Collect(maps.Values(turns))), 2)
		}
		testutil.Equal(t, keys, 200)
	})
}

func TestATurnOfASerialHostCannotRequestItsOwnInstance(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.host(func(turn *journalTurn, _ string) error { return testutil.Err(f.add.Request(turn, "b", "x")) }), deploy.Serial())
		testutil.Takes(t, 0, func() { testutil.Is(t, f.try("a", "x"), entity.ErrCycle) })
	})
}

func TestAStopFinishesAcceptedRequestsAndLeavesSendsStored(t *testing.T) {
	eachHost(t, func(t *testing.T, f *fixture, opts []deploy.Option) {
		d := f.Deploy(f.host(sleeper), opts...)
		first, second := f.begin("a", "1s"), f.begin("a", "2s")
		testutil.OK(t, f.add.Send(f.Ctx, "a", "stored"))
		testutil.Takes(t, 3*time.Second, func() { f.undeploy(d) })
		testutil.OK(t, errors.Join(f.outcome(first), f.outcome(second)))
		failsWith(t, f.try("b", "0s"), eventbus.ErrNoHandlers, false)
		testutil.Equal(t, f.disk.leftOver(), 1)
		f.serve(nil)
		f.expect("a", "1s 2s stored")
	})
}

func TestATurnThatIsFinishingCanStillRequestOtherKeys(t *testing.T) {
	for _, stop := range []string{"undeploy", "close"} {
		t.Run(stop, func(t *testing.T) {
			runBoth(t, func(t *testing.T, f *fixture) {
				d := f.Deploy(f.host(func(turn *journalTurn, _ string) error {
					err := vertigo.Sleep(turn, time.Second)
					for i := 0; i < 20 && err == nil; i++ {
						_, err = f.add.Request(turn, strconv.Itoa(i), "x")
					}
					return err
				}), deploy.Instances(4))
				reply := f.begin("a", "x")
				if stop == "close" {
					testutil.OK(t, f.Close(context.Background()))
				} else {
					f.undeploy(d)
				}
				testutil.OK(t, f.outcome(reply))
			})
		})
	}
}

// A dead-letter hook stands for any delay between the end of a commit and the answer to its call.
func TestAStopWaitsUntilACommittedCallIsAnswered(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		eventbus.From(f.Ctx).OnDeadLetter(func(eventbus.DeadLetter) { time.Sleep(time.Second) })
		d := f.serve(sleeper)
		f.begin("a", "2s", eventbus.Timeout(time.Second))
		testutil.Takes(t, 3*time.Second, func() { f.undeploy(d) })
	})
}

func TestARequestAfterACloseSaysThatItWasNotDelivered(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		testutil.OK(t, f.Close(context.Background()))
		failsWith(t, f.try("a", "0s"), eventbus.ErrGone, false)
		failsWith(t, f.outcome(f.begin("a", "0s")), eventbus.ErrGone, false)
	})
}

func TestAStopPastItsDeadlineEndsEveryRequest(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		d := f.serve(sleeper)
		running, queued := f.begin("a", "20s"), f.begin("a", "0s")
		testutil.Says(t, d.Undeploy(testutil.Within(t, context.Background(), time.Second)), f.kind.Name())
		failsWith(t, f.outcome(running), context.Canceled, true)
		failsWith(t, f.outcome(queued), eventbus.ErrGone, false)
		f.serve(nil)
		f.expect("a", "")
	})
}

func TestAKeyMovesOnlyOnceItsTurnAndCommitHaveEnded(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(sleeper)
		resume := f.disk.stall(nil)
		old := f.begin("a", "1s")
		var seen testutil.List[string]
		go func() {
			testutil.Is(t, f.replace(d, f.host(func(turn *journalTurn, _ string) error {
				seen.Add(strings.Join(turn.State.Lines, " "))
				return nil
			})), nil)
		}()
		synctest.Wait()
		next := f.begin("a", "new")
		f.begin("b", "free")
		time.Sleep(5 * time.Second)
		testutil.Are(t, seen.All(), "free")
		resume()
		testutil.OK(t, errors.Join(f.outcome(old), f.outcome(next)))
		testutil.Are(t, seen.All(), "free", "1s new")
	})
}

func TestHostsThatComeGoAndAreReplacedUnderLoadLoseAndRepeatNothing(t *testing.T) {
	eachHost(t, func(t *testing.T, f *fixture, opts []deploy.Option) {
		const keys, turns = 8, 40
		var held sync.Map
		start := f.host(func(turn *journalTurn, line string) error {
			if _, twice := held.LoadOrStore(turn.Key, true); twice {
				t.Errorf("%s has two turns at once", turn.Key)
			}
			defer held.Delete(turn.Key)
			return errors.Join(vertigo.Sleep(turn, time.Millisecond), f.add.Send(turn, "to "+turn.Key, line),
				f.add.Remind(turn, "r", fromNow(time.Minute), "end"))
		})
		f.disk.set(storeFaults{delay: time.Millisecond})
		d := f.Deploy(start, opts...)
		var callers sync.WaitGroup
		for key := range keys {
			callers.Go(func() {
				for i := range turns {
					testutil.Is(t, f.try(strconv.Itoa(key), strconv.Itoa(i)), nil)
				}
			})
		}
		for i := range 6 {
			time.Sleep(5 * time.Millisecond)
			testutil.OK(t, f.replace(d, start, deploy.Instances(1+i%3)))
			testutil.Is(t, f.replace(d, func(ctx *vertigo.Context) error {
				failed := f.host(func(*journalTurn, string) error { panic("a failed replacement had a turn") })
				return errors.Join(failed(ctx), vertigo.Sleep(ctx, 3*time.Millisecond), errRefusal)
			}), errRefusal)
			extra := f.Deploy(start, opts...)
			time.Sleep(3 * time.Millisecond)
			f.undeploy(extra)
		}
		callers.Wait()
		time.Sleep(2 * time.Minute)
		for key := range keys {
			f.expect(strconv.Itoa(key), numbered(turns)+" end")
			f.expect(fmt.Sprint("to ", key), numbered(turns))
		}
		testutil.Equal(t, f.Panics.Len()+f.disk.leftOver(), 0)
	})
}

func TestARestartedHostTakesOverTheQueuedCalls(t *testing.T) {
	eachHost(t, func(t *testing.T, f *fixture, opts []deploy.Option) {
		var lives atomic.Int32
		f.Deploy(func(ctx *vertigo.Context) error {
			lives.Add(1)
			return f.host(sleeper)(ctx)
		}, append(opts, deploy.Supervise(actor.Restart(5, time.Minute)))...)
		first, crash, queued := f.begin("a", "1s"), f.begin("a", "no duration"), f.begin("a", "2s")
		testutil.OK(t, errors.Join(f.act.Send(f.Ctx, "a", "none either"), f.add.Send(f.Ctx, "a", "sent")))
		testutil.Says(t, f.outcome(crash), "invalid duration")
		f.do("b", "0s")
		testutil.OK(t, errors.Join(f.outcome(first), f.outcome(queued)))
		time.Sleep(time.Second)
		f.expect("a", "1s 2s sent")
		testutil.Equal(t, f.onlyStuck().Parked, true)
		testutil.Equal(t, lives.Load(), 3)
	})
}

func TestCallsFailOnceACrashedHostDoesNotComeBack(t *testing.T) {
	for name, policy := range map[string]actor.Policy{"stopped": actor.Stop(), "hosts no more": actor.Restart(5, time.Minute)} {
		t.Run(name, func(t *testing.T) {
			runBoth(t, func(t *testing.T, f *fixture) {
				var hosted atomic.Bool
				f.Deploy(func(ctx *vertigo.Context) error {
					if hosted.Swap(true) {
						return nil
					}
					return f.host(sleeper)(ctx)
				}, deploy.Supervise(policy))
				f.begin("a", "1s")
				f.begin("a", "no duration")
				failsWith(t, f.try("a", "0s"), eventbus.ErrGone, false)
				failsWith(t, f.try("a", "0s"), eventbus.ErrNoHandlers, false)
			})
		})
	}
}

func TestKeysNeedsNoHostAndStopsWhenAsked(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(f.reminder)
		f.do("reminded", "r=1h")
		testutil.Must(f.add.Request(f.Ctx, "stored", "x"))
		f.undeploy(d)
		testutil.OK(t, f.add.Send(f.Ctx, "only sent to", "x"))
		testutil.Are(t, f.keys(), "reminded", "stored")
		for _, err := range f.kind.Keys(f.Ctx) {
			testutil.OK(t, err)
			break
		}
	})
}
