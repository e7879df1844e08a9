package entity_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestATurnPastItsLimitIsCancelledDiscardedAndReportedAndHoldsItsKey(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error {
			deadline, _ := turn.Deadline()
			testutil.Equal(t, time.Until(deadline), 30*time.Second)
			testutil.Is(t, f.add.Send(turn, "b", "sent"), nil)
			testutil.Takes(t, 30*time.Second, func() { testutil.Is(t, vertigo.Sleep(turn, time.Hour), context.DeadlineExceeded) })
			return vertigo.Sleep(context.WithoutCancel(turn), 10*time.Second)
		})
		slow := f.begin("a", "slow", eventbus.Timeout(time.Hour))
		time.Sleep(31 * time.Second)
		testutil.Has(t, f.Log(), "run out of time", "key=a")
		testutil.Takes(t, 9*time.Second, func() { f.expect("a", "") })
		failsWith(t, f.outcome(slow), eventbus.ErrTimeout, true)
		f.expect("b", "")
	})
}

func TestATurnKeptAfterItsEndCanDoNothing(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var kept *journalTurn
		f.serve(func(turn *journalTurn, _ string) error {
			kept = turn
			return f.add.Remind(turn, "r", fromNow(time.Second), "reminded")
		})
		f.do("a", "first")
		testutil.Is(t, kept.Err(), context.Canceled)
		for _, err := range []error{f.add.Send(kept, "a", "x"), f.add.Remind(kept, "s", time.Now(), "x"), kept.Sync(),
			testutil.Err(f.add.Request(kept, "b", "x")), f.add.Send(context.WithoutCancel(kept), "a", "x")} {
			testutil.Says(t, err, "the turn has ended")
		}
		kept.Forget("r")
		kept.Delete()
		kept.AfterCommit(func(context.Context) { t.Error("it ran") })
		testutil.Has(t, f.Log(), "Forget: the turn has ended", "Delete: the turn has ended", "AfterCommit: the turn has ended")
		testutil.Equal(t, kept.ID(), kept.ID())
		time.Sleep(time.Second)
		f.expect("a", "first reminded")
	})
}

func TestATurnsMethodsMayBeCalledFromAnyGoroutineEvenAsItEnds(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var helpers sync.WaitGroup
		var sent atomic.Int32
		f.serve(func(turn *journalTurn, _ string) error {
			for i := range 4 {
				helpers.Go(func() {
					if f.add.Send(turn, "b", "x") == nil {
						sent.Add(1)
					}
					if f.add.Remind(turn, turn.ID()+strconv.Itoa(i), time.Now(), "x") == nil {
						sent.Add(1)
					}
				})
			}
			runtime.Gosched()
			return nil
		})
		for range 30 {
			f.do("b", "x")
		}
		helpers.Wait()
		f.expect("b", strings.TrimSpace(strings.Repeat("x ", 30+int(sent.Load()))))
	})
}

func TestATurnThatBlocksPastItsLimitIsDiscardedAndReported(t *testing.T) {
	eachHost(t, func(t *testing.T, f *fixture, opts []deploy.Option) {
		f.Deploy(f.host(func(turn *journalTurn, _ string) error {
			time.Sleep(31 * time.Second)
			testutil.Is(t, turn.Err(), context.DeadlineExceeded)
			return nil
		}), opts...)
		failsWith(t, f.try("a", "slow", eventbus.Timeout(time.Hour)), eventbus.ErrTimeout, true)
		testutil.Has(t, f.Log(), "run out of time")
		f.expect("a", "")
	})
}

func TestATurnKeptAfterItsEndCannotReachALaterOne(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var kept []*journalTurn
		f.serve(func(turn *journalTurn, _ string) error {
			for _, old := range kept {
				old.Delete()
				testutil.Is(t, old.Err(), context.Canceled)
				testutil.Says(t, f.add.Send(old, "a", "x"), "the turn has ended")
			}
			kept = append(kept, turn)
			return nil
		})
		for i := range 10 {
			f.do("a", strconv.Itoa(i))
		}
		f.expect("a", numbered(10))
	})
}
