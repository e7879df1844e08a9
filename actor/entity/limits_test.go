package entity_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestTurnLimitSetsHowLongATurnMayTake(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper, entity.TurnLimit(2*time.Minute))
		f.do("a", "90s", eventbus.Timeout(time.Hour))
		testutil.Takes(t, 2*time.Minute, func() {
			testutil.Says(t, f.try("a", "10m", eventbus.Timeout(time.Hour)), "more than 2m0s")
		})
	})
}

func TestADeliveryIsParkedAfterThreeOverruns(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		runs := 0
		deliver(func(turn *journalTurn, _ string) error {
			runs++
			if runs%2 == 0 { // other failures neither count nor start the count anew
				return errRefusal
			}
			return sleeper(turn, "31s")
		})
		time.Sleep(time.Hour)
		stuck := f.onlyStuck()
		testutil.Equal(t, fmt.Sprint(stuck.Parked, stuck.Attempts, runs), "true 5 5")
		testutil.OK(t, stuck.Retry(f.Ctx))
		time.Sleep(time.Hour)
		testutil.Equal(t, fmt.Sprint(f.onlyStuck().Parked, runs), "true 11")
	})
}

func TestAFailureParksADeliveryHoweverItIsWrapped(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		deliver(func(*journalTurn, string) error {
			return fmt.Errorf("charging: %w", errors.Join(errRefusal, &eventbus.Failure{Code: 402, Message: "declined"}))
		})
		time.Sleep(time.Hour)
		stuck := f.onlyStuck()
		failure, _ := errors.AsType[*eventbus.Failure](stuck.Err)
		testutil.Equal(t, fmt.Sprint(stuck.Parked, stuck.Attempts, failure.Code), "true 1 402")
	})
}

func TestOnlyTheHandlersRunsCountAsAttempts(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		var attempts []int
		failsTwice := func(turn *journalTurn, _ string) error {
			attempts = append(attempts, turn.Attempt())
			return map[int]error{1: errRefusal, 2: errRefusal}[len(attempts)]
		}
		d := deliver(failsTwice)
		synctest.Wait()
		testutil.OK(t, f.replace(d, f.host(nil)))
		time.Sleep(time.Hour)
		testutil.Equal(t, f.onlyStuck().Attempts, 1)
		testutil.OK(t, f.replace(d, f.host(failsTwice)))
		time.Sleep(time.Hour)
		testutil.Equal(t, len(f.stuck()), 0)
		testutil.Are(t, attempts, 1, 2, 3)
	})
}

func TestAVolatileEntityWithAReminderIsNotIdle(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error { return f.add.Remind(turn, "r", fromNow(3*time.Minute), "due") }, entity.MaxActive(2))
		f.do("a", "set")
		f.do("b", "set")
		failsWith(t, f.try("c", "set"), eventbus.ErrFull, false)
		time.Sleep(4 * time.Minute)
		f.expect("a", "set due")
		time.Sleep(3 * time.Minute)
		f.expect("b", "")
		f.do("c", "set")
	})
}

func TestStatesBeyondMaxBytesLeaveMemoryLongestIdleFirst(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil, entity.MaxBytes(350<<10))
		for _, key := range []string{"a", "b", "c", "d", "e"} {
			testutil.Must(f.add.Request(f.Ctx, key, strings.Repeat("x", 100<<10)))
		}
		loads := func(keys ...string) int64 {
			synctest.Wait()
			before := f.disk.reads.Load()
			for _, key := range keys {
				testutil.Equal(t, len(testutil.Must(f.read.Request(f.Ctx, key, struct{}{}))), 100<<10)
			}
			return f.disk.reads.Load() - before
		}
		testutil.Equal(t, loads("d", "e"), 0)
		testutil.Equal(t, loads("a", "b"), 2)
		testutil.Equal(t, loads("e", "a", "b"), 0)
		testutil.Equal(t, loads("d"), 1)
	})
}

func TestRequestsBeyondMaxBytesAreRefused(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper, entity.MaxBytes(150<<10))
		f.begin("a", "10s")
		large := strings.Repeat("x", 100<<10)
		f.add.RequestAsync(f.Ctx, "a", large)
		last := f.add.RequestAsync(f.Ctx, "a", large)
		failsWith(t, testutil.Err(f.add.Request(f.Ctx, "a", large)), eventbus.ErrFull, false)
		testutil.OK(t, f.outcome(last))
	})
}

func TestALimitMustBePositiveAndAnInterceptorNotNil(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		for name, option := range map[string]entity.Option{"TurnLimit": entity.TurnLimit(0), "MaxBytes": entity.MaxBytes(0), "Intercept": entity.Intercept(nil)} {
			testutil.Says(t, f.kind.Host(f.Ctx, option), name)
		}
	})
}
