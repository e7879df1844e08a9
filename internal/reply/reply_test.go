package reply_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	errAnswer  = errors.New("the answer")
	errTimeout = errors.New("the timeout")
)

// request is one whose winner takes a while to write the outcome.
type request struct {
	reply.Race
	timeout reply.Timeout
	outcome error
}

func (r *request) OnTimer(error) { go r.GiveUp(errTimeout) }

func (r *request) GiveUp(cause error) {
	if won, _ := r.End(); won {
		time.Sleep(time.Second)
		r.outcome = cause
		r.Tell()
	}
}

func TestTheFirstToEndARequestWritesItsOutcome(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		answer, cancel time.Duration
		want           error
		takes          time.Duration
	}{
		"the answer":            {2 * time.Second, never, errAnswer, 3 * time.Second},
		"the timeout":           {never, never, errTimeout, 11 * time.Second},
		"the requester":         {never, 2 * time.Second, context.Canceled, 3 * time.Second},
		"the answer, only just": {2 * time.Second, 2500 * time.Millisecond, errAnswer, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, runtime *testutil.Runtime) {
				from := (*core.Context)(runtime.Ctx)
				ctx, cancel := context.WithCancel(runtime.Ctx)
				r := &request{timeout: reply.Timeout{Queue: from.Timeouts()}}
				r.Start(ctx, from, 10*time.Second)
				r.timeout.Set(&r.Race, r)
				defer time.AfterFunc(test.answer, func() { r.GiveUp(errAnswer) }).Stop()
				defer time.AfterFunc(test.cancel, cancel).Stop()
				testutil.Takes(t, test.takes, func() {
					testutil.Equal(t, r.timeout.Await(ctx, from, &r.Race, r), !errors.Is(test.want, errTimeout))
				})
				testutil.Is(t, r.outcome, test.want)
				testutil.Equal(t, r.Begin(), false)
			})
		})
	}
}

func TestTheDeadlineIsTheEarlierOfTwo(t *testing.T) {
	testutil.Run(t, func(t *testing.T, runtime *testutil.Runtime) {
		ctx := testutil.Within(t, runtime.Ctx, time.Minute)
		for timeout, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: time.Minute} {
			var race reply.Race
			now := race.Start(ctx, (*core.Context)(runtime.Ctx), timeout)
			testutil.Equal(t, race.Deadline, now.Add(want))
		}
	})
}
