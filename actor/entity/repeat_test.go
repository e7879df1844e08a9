package entity_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Virtual time begins at midnight UTC on 1 January 2000.

func (j journals) tick() entity.Method[journal, string, int] {
	return entity.NewMethod[string, int](j.kind, "tick")
}

// scheduler hosts act, whose line "schedule|body" sets the schedule "job" of tick, and tick, which calls then and adds its
// time and its body's first letters if that succeeds.
func (j journals) scheduler(then script) startFunc {
	set := func(turn *journalTurn, line string) error {
		turn.State.Lines = turn.State.Lines[:len(turn.State.Lines)-1]
		schedule, body, _ := strings.Cut(line, "|")
		if schedule == "forget" {
			turn.Forget("job")
			return nil
		}
		return j.tick().Repeat(turn, "job", schedule, body)
	}
	return j.host(set, j.tick().Handle(func(turn *journalTurn, body string) (int, error) {
		line := fmt.Sprintf("%s%.3s", time.Now().UTC().Format("15:04"), body)
		if then != nil {
			if err := then(turn, body); err != nil {
				return 0, err
			}
		}
		return addLine(turn, line)
	}))
}

func TestAScheduleComesUntilItIsReplacedOrForgotten(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		ids := map[string]bool{}
		f.Deploy(f.scheduler(func(turn *journalTurn, _ string) error {
			ids[turn.ID()] = true
			return nil
		}))
		f.do("a", "CRON_TZ=Asia/Kolkata 0 9 * * *|")
		time.Sleep(48 * time.Hour)
		f.do("a", "15 */12 * * *|b")
		time.Sleep(24 * time.Hour)
		f.expect("a", "03:30 03:30 00:15b 12:15b")
		f.do("a", "forget")
		time.Sleep(48 * time.Hour)
		testutil.Equal(t, len(ids), 4)
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestAWeekdayScheduleFollowsItsZoneIntoSummer(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		writeReport := f.tick()
		f.serve(func(t *journalTurn, _ string) error {
			return writeReport.Repeat(t, "report", "CRON_TZ=Europe/Lisbon 0 9 * * MON-FRI", "sales")
		}, writeReport.Handle(func(turn *journalTurn, _ string) (int, error) {
			return addLine(turn, time.Now().UTC().Format("Mon15"))
		}))
		time.Sleep(time.Until(time.Date(2000, time.March, 24, 0, 0, 0, 0, time.UTC)))
		f.do("a", "set")
		time.Sleep(4 * 24 * time.Hour)
		f.expect("a", "set Fri09 Mon08")
	})
}

func TestAnIntervalDoesNotDriftBehindSlowTurns(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var came []time.Duration
		began := time.Now()
		f.Deploy(f.scheduler(func(turn *journalTurn, _ string) error {
			came = append(came, time.Since(began))
			if len(came) == 2 {
				return vertigo.Sleep(turn, 5*time.Second)
			}
			return vertigo.Sleep(turn, 100*time.Millisecond)
		}))
		f.do("a", "@every 1500ms|")
		time.Sleep(11 * time.Second)
		f.do("a", "forget")
		testutil.Equal(t, fmt.Sprint(came), "[1.5s 3s 8s 9s 10.5s]")
	})
}

func TestSettingAScheduleAgainChangesOnlyItsBody(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.scheduler(nil))
		for _, body := range []string{"a", "b", longLine, "big" + longLine, "big" + longLine, "c"} {
			f.do("a", "@every  3m|"+body)
			time.Sleep(110 * time.Second)
			f.do("a", "@every 3m|"+body)
		}
		f.do("a", "forget")
		f.do("a", "@every 3m|d")
		time.Sleep(3 * time.Minute)
		f.expect("a", "00:03b 00:06big 00:09big 00:14d")
		testutil.Equal(t, len(f.disk.keysIn(storage.Bodies)), 0)
	})
}

func TestSettingTheSameScheduleAndBodyWritesNothing(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.scheduler(nil))
		f.do("a", "@daily|a")
		before := f.disk.calls()
		f.do("a", "@daily|a")
		testutil.Equal(t, f.disk.calls(), before)
	})
}

func TestAnOccurrenceCanChangeItsOwnSchedule(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.scheduler(func(turn *journalTurn, body string) error {
			switch body[:3] {
			case "for":
				turn.Forget("job")
			case "sam":
				return f.tick().Repeat(turn, "job", "@every 10s", "for")
			case "oth":
				return f.tick().Repeat(turn, "job", "@every 1m", "for")
			case "onc":
				return f.tick().Remind(turn, "job", fromNow(time.Minute), "end")
			}
			return nil
		}))
		for _, key := range []string{"forget", "same", "other", "once"} {
			f.do(key, "@every 10s|"+key+longLine)
		}
		time.Sleep(2 * time.Minute)
		f.expect("forget", "00:00for")
		f.expect("same", "00:00sam 00:00for")
		f.expect("other", "00:00oth 00:01for")
		f.expect("once", "00:00onc 00:01end")
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestAnOccurrenceCanDeleteItsEntity(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var turns atomic.Int64
		f.serve(func(turn *journalTurn, line string) error {
			if line == "set" {
				return f.act.Repeat(turn, "job", "@every 10s", longLine)
			}
			turns.Add(1)
			turn.Delete()
			return nil
		})
		f.do("a", "set")
		time.Sleep(time.Minute)
		f.expect("a", "")
		testutil.Equal(t, turns.Load(), 1)
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestMissedTimesComeAsOne(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.Deploy(f.scheduler(nil))
		f.do("cron", "@hourly|"+longLine)
		f.do("interval", "@every 50m|")
		f.undeploy(d)
		time.Sleep(5*time.Hour + 20*time.Minute)
		f.Deploy(f.scheduler(nil))
		time.Sleep(time.Hour)
		f.expect("cron", "05:20lon 06:00lon")
		f.expect("interval", "05:20 05:50")
	})
}

func (f *fixture) storeFormat() uint32 {
	return testutil.Must(records.DecodeMeta([]byte(f.disk.valueOf(records.MetaKey)))).GetFormat()
}

func TestABadRepeatIsRefusedAndChangesNothing(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		other, view := journalsOf(entity.NewKind[journal]("other")), entity.NewMethod[string, int](f.kind, "view")
		f.serve(func(turn *journalTurn, _ string) error {
			testutil.OK(t, f.add.Remind(turn, "job", fromNow(time.Minute), "kept"))
			testutil.Says(t, f.add.Repeat(turn, "job", "0 0 30 2 *", ""), `"0 0 30 2 *"`, "never comes")
			testutil.Says(t, f.add.Repeat(turn, "job", "CRON_TZ=x", ""), `zone "x"`)
			testutil.Says(t, f.add.Repeat(turn, "job", strings.Repeat("0,", 140)+"0 * * * *", ""), "290 bytes together, not 292")
			testutil.Says(t, f.add.Repeat(turn, "", "@daily", ""), "name of a reminder")
			testutil.Says(t, other.add.Repeat(turn, "job", "@daily", ""), "can remind only itself")
			return nil
		}, view.View(func(turn *journalTurn, _ string) (int, error) { return 0, f.add.Repeat(turn, "job", "@daily", "") }))
		f.do("a", "set")
		testutil.Says(t, testutil.Err(view.Request(f.Ctx, "a", "")), "a view cannot")
		testutil.Says(t, f.add.Repeat(nil, "job", "@daily", ""), "not made by a host")
		time.Sleep(time.Minute)
		f.expect("a", "set kept")
		testutil.Equal(t, f.storeFormat() < 2, true)
	})
}

func TestAnEntityHasAThousandSchedulesAndNoMore(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error {
			for i := range 1000 {
				testutil.OK(t, f.add.Repeat(turn, strconv.Itoa(i), "@daily", ""))
			}
			testutil.OK(t, f.add.Repeat(turn, "0", "@daily", "again"))
			testutil.OK(t, f.add.Repeat(turn, "1", "@weekly", ""))
			return f.add.Repeat(turn, "more", "@daily", "")
		})
		testutil.Is(t, f.try("a", ""), eventbus.ErrFull)
	})
}

func TestOnlyAnEntityWithAScheduleHasFormat2(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.scheduler(nil))
		stored := func() string { return f.disk.valueOf(records.At("journal", "a").Entity()) }
		testutil.Must(f.add.Request(f.Ctx, "a", "x"))
		before := stored()
		testutil.Equal(t, f.storeFormat(), 1)
		f.do("a", "@daily|")
		testutil.Are(t, []string{before[:2], stored()[:2]}, "\x08\x01", "\x08\x02")
		testutil.Equal(t, f.storeFormat(), 2)
		f.do("a", "forget")
		testutil.Equal(t, stored(), before)
	})
}

func TestAScheduleIsRefusedWhileAnOlderNodeIsLive(t *testing.T) {
	t.Parallel()
	kept := storage.NewMemory()
	runOn(t, &faultyStore{Backend: storetest.Shared(kept)}, durableJournals, func(t *testing.T, f *fixture) {
		f.Deploy(f.scheduler(nil))
		var older sync.WaitGroup
		older.Go(func() {
			for second := range 6 {
				lease := records.Encode(&storev1.Writer{Node: "n7", Revoked: second == 5})
				testutil.Must(kept.Commit(context.Background(), []storage.Write{storage.Put(records.WriterKey("older"), lease)}))
				time.Sleep(time.Second)
			}
		})
		time.Sleep(time.Millisecond)
		testutil.Says(t, f.try("a", "@hourly|"), "node n7", "3dac072", "upgrade or stop")
		testutil.Equal(t, f.storeFormat(), 1)
		testutil.Equal(t, len(f.keys()), 0)
		older.Wait()
		f.do("a", "@every 1m|")
		time.Sleep(90 * time.Second)
		f.expect("a", "00:01")
	})
}

func TestAScheduleMovesWithItsKey(t *testing.T) {
	s := newSite(t, durableJournals)
	caller, keys := s.node(), []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	var nodes []*testutil.Runtime
	var came [2]sync.Map // the keys of each node's occurrences
	join := func() {
		mine := &came[len(nodes)]
		nodes = append(nodes, s.node())
		nodes[len(nodes)-1].Deploy(s.scheduler(func(turn *journalTurn, _ string) error {
			mine.Store(turn.Key, true)
			return nil
		}))
	}
	awaitAll := func(on *sync.Map) {
		limit := testutil.Within(t, t.Context(), testutil.Patience)
		for _, key := range keys {
			for _, found := on.Load(key); !found; _, found = on.Load(key) {
				if vertigo.Sleep(limit, 10*time.Millisecond) != nil {
					t.Fatalf("the schedule of %q has not come", key)
				}
			}
		}
	}
	join()
	for _, key := range keys {
		testutil.Must(s.act.Request(caller.Ctx, key, "@every 200ms|"+longLine))
	}
	awaitAll(&came[0])
	join()
	testutil.OK(t, nodes[0].Close(context.Background()))
	awaitAll(&came[1])
}
