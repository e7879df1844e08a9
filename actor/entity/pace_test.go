package entity_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// storeBacklog has a turn of act fall due for each of so many keys, as a send or as a reminder, while there is no host.
func (f *fixture) storeBacklog(way string, keys int) {
	d := f.serve(func(turn *journalTurn, _ string) error { return f.act.Remind(turn, "r", fromNow(time.Hour), "due") })
	for i := 0; i < keys && way == "reminders"; i++ {
		f.act.RequestAsync(f.Ctx, strconv.Itoa(i), "set")
	}
	f.undeploy(d)
	for i := 0; i < keys && way == "sends"; i++ {
		testutil.OK(f.t, f.act.Send(f.Ctx, strconv.Itoa(i), "due"))
	}
	time.Sleep(2 * time.Hour)
}

func TestABacklogOfDeliveriesStarvesNoRequest(t *testing.T) {
	for _, way := range []string{"reminders", "sends"} {
		t.Run(way, func(t *testing.T) {
			eachHost(t, func(t *testing.T, f *fixture, opts []deploy.Option) {
				const keys, turnTime = 400, 100 * time.Millisecond
				f.storeBacklog(way, keys)
				var done atomic.Int32
				f.Deploy(f.host(func(*journalTurn, string) error {
					time.Sleep(turnTime)
					done.Add(1)
					return nil
				}), opts...)
				for _, key := range []string{"idle", "17", "200", "399"} { // the last ones have a delivery of their own first
					time.Sleep(time.Second)
					testutil.OK(t, testutil.Err(f.add.Request(f.Ctx, key, "x", eventbus.Timeout(25*turnTime))))
				}
				time.Sleep(keys * turnTime)
				testutil.Equal(t, done.Load(), keys)
				testutil.Equal(t, f.disk.leftOver(), 0)
			})
		})
	}
}

func TestAFloodOfRequestsStarvesNoDelivery(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		const keys = 200
		f.storeBacklog("sends", keys)
		var requests atomic.Int32
		f.Deploy(f.host(func(_ *journalTurn, line string) error {
			time.Sleep(time.Millisecond)
			if line == "asked" {
				requests.Add(1)
			}
			return nil
		}), deploy.Worker())
		var callers sync.WaitGroup
		for i := range keys {
			callers.Go(func() {
				for range 4 {
					testutil.Is(t, f.try(fmt.Sprint("caller ", i), "asked"), nil)
				}
			})
		}
		time.Sleep(3 * keys * time.Millisecond)
		testutil.Equal(t, f.disk.leftOver(), 0)
		testutil.Equal(t, requests.Load() > keys, true)
		callers.Wait()
	})
}

func TestABacklogOfDeliveriesOutlastsHostsThatEndAmidIt(t *testing.T) {
	for _, way := range []string{"reminders", "sends"} {
		t.Run(way, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				const keys = 300
				f.storeBacklog(way, keys)
				var host atomic.Pointer[vertigo.Context]
				start := func(ctx *vertigo.Context) error {
					host.Store(ctx)
					return f.host(func(*journalTurn, string) error { time.Sleep(time.Millisecond); return nil })(ctx)
				}
				d := f.Deploy(start, deploy.Worker(), deploy.Supervise(actor.Restart(5, time.Minute)))
				time.Sleep(20 * time.Millisecond)
				testutil.OK(t, host.Load().Post(func() { panic("crash") }))
				time.Sleep(50 * time.Millisecond)
				testutil.OK(t, f.replace(d, start))
				time.Sleep(20 * time.Millisecond)
				f.undeploy(d)
				testutil.Equal(t, f.disk.leftOver() > 0, true)
				f.Deploy(start)
				time.Sleep(time.Second)
				for i := range keys {
					testutil.Equal(t, strings.Count(testutil.Must(f.read.Request(f.Ctx, strconv.Itoa(i), struct{}{})), "due"), 1)
				}
			})
		})
	}
}
