package entity_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAFailingOccurrenceKeepsItsIDAndHoldsUpNoLaterOne(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var first string
		var tries int
		var mended atomic.Bool
		f.Deploy(f.scheduler(func(turn *journalTurn, _ string) error {
			if first == "" {
				first = turn.ID()
			}
			if turn.ID() != first {
				testutil.Equal(t, turn.Attempt(), 1)
				return nil
			}
			tries++
			testutil.Equal(t, turn.Attempt(), tries)
			if !mended.Load() {
				return errRefusal
			}
			return nil
		}))
		f.do("a", "@hourly|"+longLine)
		time.Sleep(3*time.Hour + 30*time.Minute)
		stuck := f.onlyStuck()
		testutil.Equal(t, fmt.Sprintln(stuck.Reminder, stuck.Method, stuck.Parked, stuck.Attempts > 100), "job tick false true\n")
		mended.Store(true)
		testutil.OK(t, stuck.Retry(f.Ctx))
		time.Sleep(time.Hour)
		f.expect("a", "02:00lon 03:00lon 03:30lon 04:00lon")
		testutil.Equal(t, len(f.stuck()), 0)
	})
}

func TestOnlyTheLatestOccurrenceToFailIsKept(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":   func() error { return errRefusal },
		"failure": func() error { return &eventbus.Failure{Code: 400, Message: errRefusal.Error()} },
		"panic":   func() error { panic(errRefusal) },
	} {
		t.Run(name, func(t *testing.T) {
			actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
				j, ctx, ids := durableJournals, k.Context(), map[string]bool{}
				if name == "panic" {
					k.ExpectPanics()
				}
				k.Deploy(j.scheduler(func(turn *journalTurn, _ string) error {
					ids[turn.ID()] = true
					return fail()
				}))
				stuckAfter := func(d time.Duration) (all []entity.Delivery) {
					k.Advance(d)
					for delivery, err := range j.kind.Stuck(ctx) {
						testutil.OK(t, err)
						testutil.Says(t, delivery.Err, errRefusal.Error())
						testutil.Equal(t, delivery.Parked, name != "error")
						all = append(all, delivery)
					}
					return all
				}
				testutil.Must(j.act.Request(ctx, "a", "@every 2m|"+longLine))
				first := stuckAfter(3 * time.Minute)
				fifth := stuckAfter(8 * time.Minute)
				testutil.Are(t, []int{len(first), len(fifth), len(ids)}, 1, 1, 5)
				testutil.Is(t, first[0].Retry(ctx), eventbus.ErrGone)

				testutil.OK(t, fifth[0].Drop(ctx))
				testutil.Is(t, fifth[0].Drop(ctx), eventbus.ErrGone)
				testutil.Are(t, []int{len(stuckAfter(0)), len(stuckAfter(2 * time.Minute))}, 0, 1)

				testutil.Must(j.act.Request(ctx, "a", "forget"))
				testutil.Equal(t, len(stuckAfter(time.Hour)), 0)
				testutil.Equal(t, len(ids), 6)
			})
		})
	}
}

func TestAParkedOccurrenceOutlastsLaterOnesAndIsRetriedWithItsID(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var ids []string
		f.Deploy(f.scheduler(func(turn *journalTurn, body string) error {
			ids = append(ids, turn.ID())
			if body == "bad" {
				return &eventbus.Failure{Code: 400}
			}
			return nil
		}))
		f.do("a", "@hourly|bad")
		time.Sleep(90 * time.Minute)
		f.do("a", "@hourly|ok")
		time.Sleep(time.Hour)
		testutil.OK(t, f.onlyStuck().Retry(f.Ctx))
		time.Sleep(time.Hour)
		f.expect("a", "02:00ok 02:30ok 03:00ok")
		testutil.Are(t, []int{slices.Index(ids, ids[1]), slices.Index(ids, ids[2]), slices.Index(ids, ids[3])}, 1, 0, 3)
		testutil.Equal(t, len(f.stuck()), 0)
	})
}

func TestAVolatileScheduleGoesOnAfterAFailure(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return errRefusal }, "panic": func() error { panic(errRefusal) }} {
		t.Run(name, func(t *testing.T) {
			actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
				j, turns := volatileJournals, 0
				if name == "panic" {
					k.ExpectPanics()
				}
				k.Deploy(j.scheduler(func(*journalTurn, string) error {
					turns++
					return fail()
				}))
				testutil.Must(j.act.Request(k.Context(), "a", "@every 1h|"))
				k.Advance(210 * time.Minute)
				testutil.Equal(t, turns, 3)
			})
		})
	}
}

func TestAnOccurrenceThatKeepsKillingItsProcessIsParkedAndTheNextComes(t *testing.T) {
	t.Parallel()
	kept, poison, deaths := storage.NewMemory(), "", 0
	for alive := false; !alive && deaths < 10; {
		process := &mortal{Backend: storetest.Exclusive(kept)}
		runOn(t, &faultyStore{Backend: process}, durableJournals, func(t *testing.T, f *fixture) {
			time.Sleep(time.Duration(deaths) * 2 * time.Hour) // each life's clock begins anew
			f.Deploy(f.scheduler(func(turn *journalTurn, _ string) error {
				if poison == "" || poison == turn.ID() {
					poison = turn.ID()
					process.dead.Store(true)
				}
				return nil
			}))
			if deaths == 0 {
				f.do("a", "30 * * * *|")
			}
			time.Sleep(time.Hour)
			alive = !process.dead.Load()
			if alive {
				testutil.Says(t, f.onlyStuck().Err, "died 3 times")
				f.expect("a", "08:30")
				testutil.Equal(t, len(f.disk.keysIn(storage.Receipts)), 0)
			}
		})
		if !alive {
			deaths++
		}
	}
	testutil.Equal(t, deaths, 4) // the first is not known to be any delivery's
}

func TestEachOccurrenceCountsOnceThroughRebootsAndFailedCommits(t *testing.T) {
	actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
		j, idsByHour := durableJournals, map[string]string{}
		sendIDs := map[string]bool{}
		noteID := entity.NewMethod[string, int](j.kind, "note")
		set := func(turn *journalTurn, _ string) error { return j.tick().Repeat(turn, "job", "@hourly", longLine) }
		start := j.host(set, j.tick().Handle(func(turn *journalTurn, body string) (int, error) {
			hour := strconv.Itoa(time.Now().UTC().Hour() - 1)
			testutil.Equal(t, body, longLine)
			testutil.Equal(t, cmp.Or(idsByHour[hour], turn.ID()), turn.ID())
			idsByHour[hour] = turn.ID()
			err := errors.Join(noteID.Send(turn, "sent", hour), vertigo.Sleep(turn, time.Millisecond))
			if turn.Attempt() == 1 && hour == "2" {
				return 0, errRefusal
			}
			return testutil.Must(addLine(turn, hour)), err
		}), noteID.Handle(func(turn *journalTurn, hour string) (int, error) {
			sendIDs[turn.ID()] = true
			return addLine(turn, hour)
		}))
		began := time.Now()
		k.MayFailCommits(0.3)
		testutil.Must(deploy.Func(k.Context(), start, deploy.Instances(2)))
		for testutil.Err(j.act.Request(k.Context(), "a", "set", entity.ID("set"))) != nil {
			k.Advance(time.Millisecond)
		}
		for hour := 1; hour <= 6; hour++ {
			k.Advance(time.Until(began.Add(time.Duration(hour)*time.Hour + time.Duration(hour%3)*time.Millisecond)))
			k.Reboot()
			testutil.Must(deploy.Func(k.Context(), start, deploy.Instances(2)))
		}
		k.MayFailCommits(0)
		k.Advance(30 * time.Minute)
		testutil.Equal(t, testutil.Must(j.read.Request(k.Context(), "a", struct{}{})), "set "+numbered(6))
		testutil.Equal(t, testutil.Must(j.read.Request(k.Context(), "sent", struct{}{})), numbered(6))
		testutil.Equal(t, len(sendIDs), 6)
	})
}
