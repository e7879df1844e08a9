package entity_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func (f *fixture) linesFor(ctx context.Context, key string) string {
	return testutil.Must(f.read.Request(ctx, key, struct{}{}, eventbus.Timeout(time.Hour)))
}

func TestARequestSeesWhatItsSenderHasSentAndNothingIsReadBack(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		f.expect("a", "")
		f.disk.calls()
		reads, scans := f.disk.reads.Load(), f.disk.scans.Load()
		for i := range 200 {
			testutil.OK(t, f.add.Send(f.Ctx, "a", strconv.Itoa(i)))
			testutil.Equal(t, f.linesFor(f.Ctx, "a"), numbered(i+1))
		}
		testutil.Equal(t, f.disk.reads.Load(), reads)
		testutil.Equal(t, f.disk.scans.Load(), scans)
	})
}

func TestARequestWaitsOnlyForItsOwnSendersBacklog(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		for range 100 { // before there is a host, so that they are read back
			testutil.OK(t, f.act.Send(f.Ctx, "a", "1s"))
		}
		f.serve(sleeper)
		began := time.Now()
		own := f.add.RequestAsync(f.Ctx, "a", "own", eventbus.Timeout(time.Hour))
		impatient := f.add.RequestAsync(f.Ctx, "a", "impatient", eventbus.Timeout(time.Second))
		testutil.OK(t, f.add.Send(f.Ctx, "a", "later"))
		f.linesFor(f.NewContext(), "a")
		testutil.Equal(t, time.Since(began) <= 2*time.Second, true)
		failsWith(t, f.outcome(impatient), eventbus.ErrTimeout, false)
		testutil.Equal(t, testutil.Must(own.Await(f.Ctx)), 101)
		f.expect("a", strings.Repeat("1s ", 100)+"own later")
	})
}

func TestARequestDoesNotWaitForSendsThatAreStuck(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(*journalTurn, string) error { return errRefusal })
		testutil.OK(t, f.act.Send(f.Ctx, "a", "fails"))
		testutil.OK(t, f.add.Send(f.Ctx, "a", "behind it"))
		testutil.Takes(t, 0, func() { testutil.Equal(t, f.linesFor(f.Ctx, "a"), "") })
	})
}

func TestARequestWaitsAgainForASendWhoseCommitFails(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		testutil.OK(t, f.act.Send(f.Ctx, "a", "1s"))
		resume := f.disk.stall(errDiskFull)
		other := f.act.RequestAsync(f.NewContext(), "a", "2s")
		own := f.read.RequestAsync(f.Ctx, "a", struct{}{})
		time.Sleep(2 * time.Second)
		resume()
		testutil.Equal(t, f.outcome(other) != nil, true)
		testutil.Equal(t, testutil.Must(own.Await(f.Ctx)), "1s")
	})
}

func TestAStopDeliversTheSendsThatAnAcceptedRequestWaitsFor(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(sleeper)
		for _, key := range []string{"a", "a", "a", "b", "b", "b"} {
			testutil.OK(t, f.act.Send(f.Ctx, key, "1s"))
		}
		own := f.read.RequestAsync(f.Ctx, "a", struct{}{})
		synctest.Wait()
		f.undeploy(d)
		testutil.Equal(t, testutil.Must(own.Await(f.Ctx)), "1s 1s 1s")
		testutil.Equal(t, f.disk.leftOver(), 2)
	})
}

func TestAVerticleIsTheSameSenderAfterARestart(t *testing.T) {
	t.Parallel()
	disk := newFaultyStore()
	for _, line := range []string{"first", "second"} {
		isFirstLife := line == "first"
		runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
			f.serve(func(turn *journalTurn, line string) error {
				if line == "first" && (isFirstLife || turn.Attempt() < 15) {
					return errRefusal
				}
				return nil
			})
			f.Deploy(func(ctx *vertigo.Context) error { return f.act.Send(ctx, "a", line) })
			if isFirstLife {
				f.expect("a", "")
				return
			}
			time.Sleep(time.Hour)
			f.expect("a", "first second")
		})
	}
}
