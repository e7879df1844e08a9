package entity_test

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestARepeatWaitsForTheFirstAndGetsItsReply(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.begin("a", "1s", entity.ID("x"))
		f.begin("a", "0s")
		testutil.Takes(t, time.Second, func() { testutil.Equal(t, f.do("a", "1s", entity.ID("x")), 1) })
		failsWith(t, f.try("a", "2s", entity.ID("x")), entity.ErrIDReused, false)
		testutil.OK(t, f.act.Send(f.Ctx, "a", "1s", entity.ID("x")))
		f.expect("a", "1s 0s")
	})
}

func TestAnIDIsForOneKindKeyAndMethod(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		other := journalsOf(entity.NewKind[journal]("other"))
		f.serve(sleeper)
		f.Deploy(other.host(nil))
		f.do("a", "0s", entity.ID("x"))
		f.do("b", "1s", entity.ID("x"))
		testutil.Equal(t, testutil.Must(f.add.Request(f.Ctx, "a", "2s", entity.ID("x"))), 2)
		testutil.Equal(t, testutil.Must(other.add.Request(f.Ctx, "a", "3s", entity.ID("x"))), 1)
		f.expect("b", "1s")
	})
}

func TestAFailureIsNotRememberedAndKeepsTheTurnsID(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var ids []string
		f.serve(func(turn *journalTurn, _ string) error {
			if ids = append(ids, turn.ID()); len(ids) == 1 {
				return errRefusal
			}
			return nil
		})
		testutil.Is(t, f.try("a", "x", entity.ID("x")), errRefusal)
		f.do("a", "x", entity.ID("x"))
		f.do("b", "x", entity.ID("x"))
		f.do("a", "x")
		f.do("a", "x")
		testutil.Equal(t, ids[0], ids[1])
		testutil.Equal(t, len(ids[0]), 32)
		testutil.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(ids)))), 4)
	})
}

func TestAnIDWhoseCommitFailedIsNotRemembered(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		resume := f.disk.stall(errDiskBroken)
		first, repeat := f.begin("a", "0s", entity.ID("x")), f.begin("a", "0s", entity.ID("x"))
		resume()
		testutil.Is(t, f.outcome(first), entity.ErrNotCommitted)
		testutil.Is(t, f.outcome(repeat), entity.ErrNotCommitted)
		f.do("a", "0s", entity.ID("x"))
		f.expect("a", "0s")
	})
}

func TestAReceiptOutlastsDeleteAndADayAndThenExpires(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error { turn.Delete(); return nil })
		testutil.Must(f.add.Request(f.Ctx, "a", "once", entity.ID("x")))
		f.do("a", "delete")
		testutil.Are(t, f.keys())
		time.Sleep(24 * time.Hour)
		testutil.Equal(t, testutil.Must(f.add.Request(f.Ctx, "a", "once", entity.ID("x"))), 1)
		f.expect("a", "")
		time.Sleep(24 * time.Hour)
		testutil.Equal(t, len(f.disk.keysIn(storage.Receipts)), 0)
	})
}

func TestASendWithAnIDCountsOnceEvenBeforeItIsDelivered(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		for range 3 {
			testutil.OK(t, f.add.Send(f.Ctx, "a", "once", entity.ID("x")))
		}
		failsWith(t, f.add.Send(f.Ctx, "a", "other", entity.ID("x")), entity.ErrIDReused, false)
		f.serve(nil)
		f.expect("a", "once")
		testutil.Equal(t, testutil.Must(f.add.Request(f.Ctx, "a", "once", entity.ID("x"))), 1)
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestASendWhoseIDTurnsOutToBeReusedIsParked(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error {
			return errors.Join(f.add.Send(turn, "b", "one", entity.ID("x")), f.add.Send(turn, "b", "two", entity.ID("x")))
		})
		f.do("a", "x")
		f.expect("b", "one")
		testutil.Equal(t, f.onlyStuck().Parked, true)
	})
}

func TestADroppedSendFreesItsID(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		testutil.OK(t, f.act.Send(f.Ctx, "a", "no duration", entity.ID("x")))
		testutil.OK(t, f.onlyStuck().Drop(f.Ctx))
		testutil.OK(t, f.act.Send(f.Ctx, "a", "0s", entity.ID("x")))
		f.expect("a", "0s")
	})
}

func TestARequestCannotTakeTheIDOfASendThatWaits(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			if line == "first" && turn.Attempt() == 1 {
				return errRefusal // which holds up the sends behind it
			}
			return nil
		})
		testutil.OK(t, f.act.Send(f.Ctx, "a", "first"))
		testutil.OK(t, f.act.Send(f.Ctx, "a", "5", entity.ID("x")))
		testutil.OK(t, f.act.Send(f.Ctx, "a", "6", entity.ID("y")))
		failsWith(t, f.try("a", "700", entity.ID("x")), entity.ErrIDReused, false)
		f.do("a", "6", entity.ID("y"))
		time.Sleep(time.Minute)
		f.expect("a", "6 first 5")
		testutil.Equal(t, len(f.stuck()), 0)
	})
}

func TestTheIDsOfSendsAndRemindersFollowFromTheirTurn(t *testing.T) {
	// Each run has an empty store, as if a backup from before the request had been restored.
	run := func(orderID string, payees ...string) map[string]string {
		ids := map[string]string{}
		runOn(t, newFaultyStore(), durableJournals, func(t *testing.T, f *fixture) {
			f.serve(func(turn *journalTurn, line string) (err error) {
				ids[turn.Key+" "+line] = turn.ID()
				testutil.Equal(t, turn.Header("Mark"), map[string]string{"second": "!"}[line])
				switch line {
				case "order":
					for _, payee := range payees {
						err = errors.Join(err, f.act.Send(turn, payee, "first"), f.act.Send(turn, payee, "second", eventbus.Header("Mark", "!")))
					}
					return errors.Join(err, f.act.Remind(turn, "r", fromNow(time.Second), "due"), f.act.Remind(turn, "s", fromNow(time.Second), "also due"))
				case "due", "first":
					return f.act.Send(turn, turn.Key, "after "+line)
				}
				return nil
			})
			f.do("a", "order", entity.ID(orderID))
			time.Sleep(time.Minute)
			testutil.Equal(t, len(f.disk.keysIn(storage.Receipts)), 1)
		})
		return ids
	}
	first, again, other := run("7", "b", "c"), run("7", "c", "b"), run("8", "b", "c")
	testutil.Equal(t, maps.Equal(first, again), true)
	all := slices.Concat(slices.Collect(maps.Values(first)), slices.Collect(maps.Values(other)))
	slices.Sort(all)
	testutil.Equal(t, len(slices.Compact(all)), 20)
}

func TestAnIDCountsOnceThoughItsRepeatOvertakesIt(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		for range 3 {
			testutil.OK(t, f.act.Send(f.Ctx, "a", "1s"))
		}
		first := f.add.RequestAsync(f.Ctx, "a", "once", entity.ID("x")) // which waits for those sends
		synctest.Wait()
		repeat := testutil.Must(f.add.Request(f.NewContext(), "a", "once", entity.ID("x")))
		testutil.Equal(t, testutil.Must(first.Await(f.Ctx)), repeat)
		f.expect("a", "1s once 1s 1s")
	})
}

func TestTheIDsOfOneKeysRequestsAreLookedForTogether(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.begin("a", "1s")
		var last *future.Future[int]
		for i := range 100 {
			last = f.add.RequestAsync(f.Ctx, "a", "x", entity.ID(strconv.Itoa(i)))
		}
		synctest.Wait()
		before := f.disk.reads.Load()
		testutil.Equal(t, testutil.Must(last.Await(f.Ctx)), 101)
		testutil.Equal(t, f.disk.reads.Load(), before)
	})
}
