package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAShortSoakAccountsForEveryMessage(t *testing.T) {
	var out strings.Builder
	testutil.OK(t, run(&out, short.Size(time.Second, time.Second/4), 1))
	testutil.Has(t, out.String(), "handled")
}

func TestTheBooksNoticeALossAndADuplicate(t *testing.T) {
	lost, doubled := new(accounting), new(accounting)
	lost.issue(new(ticket), 1)
	testutil.Says(t, lost.balance(), "1 messages are not accounted for")
	twice := doubled.issue(new(ticket), 1)
	doubled.settle(twice, handled)
	doubled.noteDeadLetter(eventbus.DeadLetter{Body: twice})
	testutil.Says(t, doubled.balance(), "a fate too many")
}

func TestTheBooksNoticeATimeoutThatWasNotMeant(t *testing.T) {
	b, timeout := new(accounting), &eventbus.Error{Delivered: true, Err: eventbus.ErrTimeout}
	b.noteError(&ticket{hasty: true}, timeout)
	testutil.OK(t, b.balance())
	b.noteError(new(ticket), timeout)
	testutil.Says(t, b.balance(), "left to time out")
}

func TestTheBooksNoticeWorkThatAStopCancelsInSilence(t *testing.T) {
	cancelWork := func(b *accounting, log slog.Handler) error {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			d := r.Deploy(func(ctx *vertigo.Context) error {
				follow(b, ctx, blockingCall, future.Go(ctx, blockFor(time.Millisecond)))
				follow(b, ctx, blockingCall, future.Go(ctx, blockFor(time.Hour)))
				ctx.After(0, timed(b, ctx, func() error { return vertigo.Sleep(ctx, time.Hour) }))
				return nil
			})
			time.Sleep(time.Second)
			testutil.OK(t, d.Undeploy(r.Ctx))
		}, vertigo.WithLogger(slog.New(log)))
		return b.balance()
	}
	heard := new(accounting)
	testutil.OK(t, cancelWork(heard, logReader{counts: heard}))
	testutil.Says(t, cancelWork(new(accounting), slog.DiscardHandler),
		string(blockingCall), "2 began, 1 had a result, and the log names 0", string(timerCall), "1 began, 0 had a result")
}
