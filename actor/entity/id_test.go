package entity_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/storage"
	"github.com/vertigo/vertigo/internal/testutil"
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
