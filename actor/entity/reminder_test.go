package entity_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// reminder is a script that sets one of add, named and due as the line says: "name=1h".
func (j journals) reminder(turn *journalTurn, line string) error {
	turn.State.Lines = turn.State.Lines[:len(turn.State.Lines)-1]
	name, after, _ := strings.Cut(line, "=")
	if after == "" {
		turn.Forget(name)
		return nil
	}
	return j.add.Remind(turn, name, fromNow(testutil.Must(time.ParseDuration(after))), line)
}

func TestRemindersComeAtTheirTimeUnlessReplacedOrForgotten(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(f.reminder, entity.IdleAfter(100*time.Hour))
		for _, line := range []string{"far=48h", "b=1s", "b=2h", "c=3h", "c=2s", "gone=1s", "gone=", "absent=", "past=-1h", "never=2500000h"} {
			if line == "past=-1h" {
				f.expect("a", "")
			}
			f.do("a", line)
		}
		began, want := time.Now(), "past=-1h"
		for _, line := range []string{"c=2s", "b=2h", "far=48h"} {
			_, after, _ := strings.Cut(line, "=")
			time.Sleep(time.Until(began.Add(testutil.Must(time.ParseDuration(after)) - 1)))
			f.expect("a", want)
			time.Sleep(time.Nanosecond)
			want += " " + line
			f.expect("a", want)
		}
	})
}

func TestAReminderCanSetItselfAgainAndHasANewIDEachTime(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		ids := map[string]bool{}
		f.serve(func(turn *journalTurn, _ string) error {
			ids[turn.ID()] = true
			if len(turn.State.Lines) == 5 {
				return nil
			}
			return f.act.Remind(turn, "tick", fromNow(90*time.Second), strconv.Itoa(len(turn.State.Lines)))
		})
		f.do("a", "0")
		time.Sleep(7 * time.Minute)
		f.expect("a", numbered(5))
		testutil.Equal(t, len(ids), 5)
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestAReminderIsCheckedAgainAsItsTurnBegins(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			if line != "r=1s" {
				testutil.Is(t, vertigo.Sleep(turn, 2*time.Second), nil)
			}
			return f.reminder(turn, line)
		})
		for key, line := range map[string]string{"forgotten": "r=", "put off": "r=10s"} {
			f.do(key, "r=1s")
			f.do(key, line)
			f.expect(key, "")
		}
		time.Sleep(10 * time.Second)
		f.expect("forgotten", "")
		f.expect("put off", "r=10s")
	})
}

func TestAReminderStandsIfTheTurnThatForgotItIsNotCommitted(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(f.reminder)
		f.do("a", "r=1s")
		resume := f.disk.stall(errDiskBroken)
		forgetting := f.begin("a", "r=")
		time.Sleep(2 * time.Second)
		resume()
		testutil.Is(t, f.outcome(forgetting), entity.ErrNotCommitted)
		time.Sleep(time.Second)
		f.expect("a", "r=1s")
	})
}

func TestReplacingAStuckReminderClearsIt(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			if line == "fail" {
				return errRefusal
			}
			return f.act.Remind(turn, "r", fromNow(time.Minute), "fail")
		})
		f.do("a", "set")
		time.Sleep(time.Hour)
		stuck := f.onlyStuck()
		testutil.Equal(t, stuck.Reminder, "r")
		f.do("a", "set")
		testutil.Equal(t, len(f.stuck()), 0)
		testutil.Is(t, stuck.Drop(f.Ctx), eventbus.ErrGone)
	})
}

func TestRemindersFarAheadAreNotReadUntilTheyAreDue(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(f.reminder)
		for i := range 200 {
			f.do(strconv.Itoa(i), "r=240h")
		}
		for range 2 { // by the host that set them, and by one that found them
			time.Sleep(time.Hour)
			before := f.disk.calls()
			time.Sleep(100 * time.Hour)
			testutil.Equal(t, f.disk.calls(), before)
			testutil.OK(t, f.replace(d, f.host(nil)))
		}
		time.Sleep(38 * time.Hour)
		testutil.Equal(t, f.disk.leftOver(), 0)
		f.expect("199", "r=240h")
	})
}

func TestNothingTicksOnceTheEntitiesAreIdle(t *testing.T) {
	t.Parallel()
	var started atomic.Int64
	runOn(t, newFaultyStore(), durableJournals, func(t *testing.T, f *fixture) {
		f.serve(f.reminder)
		f.do("a", "r=1s", entity.ID("x"))
		testutil.OK(t, f.add.Send(f.Ctx, "b", "x"))
		time.Sleep(48 * time.Hour)
		calls, goroutines := f.disk.calls(), started.Load()
		time.Sleep(1000 * time.Hour)
		testutil.Equal(t, f.disk.calls(), calls)
		testutil.Equal(t, started.Load(), goroutines)
	}, vertigo.WithGoroutineStarter(func(_ string, run func()) {
		started.Add(1)
		go run()
	}))
}

func TestAnEntityCanRemindOnlyItself(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		other := journalsOf(entity.NewKind[journal]("other"))
		f.serve(func(turn *journalTurn, _ string) error { return other.add.Remind(turn, "r", time.Now(), "x") })
		testutil.Says(t, f.try("a", "x"), "can remind only itself")
		testutil.Says(t, f.add.Remind(nil, "r", time.Now(), "x"), "not made by a host")
		testutil.Says(t, new(journalTurn).Sync(), "not made by a host")
	})
}
