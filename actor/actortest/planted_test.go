package actortest_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	book   = eventbus.NewAddress[string, bool]("book")
	pay    = eventbus.NewAddress[int, bool]("pay")
	read   = eventbus.NewAddress[string, int]("read")
	write  = eventbus.NewAddress[int, bool]("write")
	notice = eventbus.NewTopic[string]("notice")
)

// deployStore keeps one number. A negative write takes from it, if there is enough.
func deployStore(k *actortest.Kit, value *int) {
	k.Deploy(startFunc(func(ctx *vertigo.Context) error {
		testutil.Must(read.Handle(ctx, func(context.Context, string) (int, error) { return *value, nil }))
		return testutil.Err(write.Handle(ctx, func(_ context.Context, n int) (bool, error) {
			if *value+n < 0 {
				return false, nil
			}
			*value += n
			return true, nil
		}))
	}))
}

func successes(k *actortest.Kit, attempts ...*future.Future[bool]) (n int) {
	for _, ok := range testutil.Must(future.All(attempts...).Await(k.Context())) {
		if ok {
			n++
		}
	}
	return n
}

// planted are tests of verticles that have a race unless fixed is set.
var planted = map[string]func(t *testing.T, k *actortest.Kit, fixed bool){
	"check then act across a wait": func(t *testing.T, k *actortest.Kit, fixed bool) {
		actortest.Stub(k, pay, func(context.Context, int) (bool, error) { return true, nil })
		opts, seats := map[bool][]eventbus.ConsumeOption{true: {eventbus.MaxInFlight(1)}}[fixed], 1
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			return testutil.Err(book.Handle(ctx, func(handling context.Context, _ string) (bool, error) {
				if seats == 0 {
					return false, nil
				}
				paid, err := pay.Request(handling, 10)
				seats--
				return paid, err
			}, opts...))
		}))
		testutil.Equal(t, successes(k, book.RequestAsync(k.Context(), "Ada"), book.RequestAsync(k.Context(), "Grace")), 1)
	},

	"a notice overtakes its write": func(t *testing.T, k *actortest.Kit, fixed bool) {
		stored, got := 0, -1
		deployStore(k, &stored)
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			return testutil.Err(notice.Consume(ctx, func(e eventbus.Event[string]) { got = testutil.Must(read.Request(ctx, e.Body())) }))
		}))
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			if fixed {
				return errors.Join(write.Send(ctx, 7), notice.Publish(ctx, "key"))
			}
			return errors.Join(notice.Publish(ctx, "key"), write.Send(ctx, 7))
		}))
		k.Settle()
		testutil.Equal(t, got, 7)
	},

	"a timeout races a reply": func(t *testing.T, k *actortest.Kit, fixed bool) {
		charges := map[int]int{}
		actortest.Stub(k, pay, func(handling context.Context, key int) (bool, error) {
			if charges[key] > 0 {
				return true, nil
			}
			charges[key]++
			return true, vertigo.Sleep(context.WithoutCancel(handling), time.Second)
		})
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			for key := 1; testutil.Err(pay.Request(ctx, key, eventbus.Timeout(time.Second))) != nil; {
				if !fixed {
					key++ // a retry under a new key is a second payment
				}
			}
			return nil
		}))
		testutil.Equal(t, len(charges), 1)
	},

	"a double spend across two instances": func(t *testing.T, k *actortest.Kit, fixed bool) {
		balance := 10
		deployStore(k, &balance)
		testutil.Must(deploy.Func(k.Context(), func(ctx *vertigo.Context) error {
			return testutil.Err(pay.Handle(ctx, func(handling context.Context, amount int) (bool, error) {
				if fixed {
					return write.Request(handling, -amount)
				} else if testutil.Must(read.Request(handling, "balance")) < amount {
					return false, nil
				}
				return true, write.Send(ctx, -amount)
			}, eventbus.MaxInFlight(1)))
		}, deploy.Instances(2)))
		testutil.Equal(t, successes(k, pay.RequestAsync(k.Context(), 10), pay.RequestAsync(k.Context(), 10)), 1)
	},

	"state is lost on a restart": func(t *testing.T, k *actortest.Kit, fixed bool) {
		saved := 0
		d := testutil.Must(deploy.Func(k.Context(), func(ctx *vertigo.Context) error {
			count := saved
			return testutil.Err(read.Handle(ctx, func(context.Context, string) (int, error) {
				count++
				if fixed || count%3 == 0 {
					saved = count
				}
				return count, nil
			}))
		}, deploy.Supervise(actor.Restart(10, time.Minute))))
		k.MayCrash(d, 0.05)
		for want := 1; want <= 4; want++ {
			testutil.Equal(t, testutil.Must(read.Request(k.Context(), "next")), want)
		}
	},
}

func TestExploreFindsPlantedBugsAndTheSeedReplaysThem(t *testing.T) {
	if scenario := os.Getenv(scenarioVariable); scenario != "" {
		actortest.Explore(t, 1000, func(t *testing.T, k *actortest.Kit) { planted[scenario](t, k, false) })
		return
	}
	report := regexp.MustCompile(`(?s)--- FAIL[^\n]*\n(.*?(VERTIGO_SEED=\d+))`)
	for scenario := range planted {
		found := report.FindStringSubmatch(runAlone(t, t.Name(), scenario, 1))
		t.Logf("%s: %s", scenario, found[2])
		testutil.Has(t, found[1], "what led up to it", "handles")
		replays := report.FindAllStringSubmatch(runAlone(t, t.Name(), scenario, 100, found[2]), -1)
		testutil.Equal(t, len(replays), 100)
		for _, replay := range replays {
			if replay[1] != found[1] {
				t.Fatalf("%s: a replay differs:\n%s\nfrom the first failure:\n%s", scenario, replay[1], found[1])
			}
		}
	}
}

var schedules = flag.Int("schedules", 500, "how many schedules each corrected verticle must pass")

func TestTheCorrectedVerticlesPass(t *testing.T) {
	for scenario, test := range planted {
		t.Run(scenario, func(t *testing.T) {
			actortest.Explore(t, short.Size(*schedules, 50), func(t *testing.T, k *actortest.Kit) { test(t, k, true) })
		})
	}
}

// TestExploreSpeed is a benchmark, which cannot be a Benchmark because a bubble needs a *testing.T.
// It judges nothing but its counts: run it with -v and -schedules to read the rate.
func TestExploreSpeed(t *testing.T) {
	short.Skip(t, "it is a benchmark")
	stage := func(i int) eventbus.Topic[int] { return eventbus.NewTopic[int](strconv.Itoa(i % 3)) }
	start := time.Now()
	actortest.Explore(t, *schedules, func(t *testing.T, k *actortest.Kit) {
		handled := 0
		for i := range 3 {
			k.Deploy(startFunc(func(ctx *vertigo.Context) error {
				return testutil.Err(stage(i).Consume(ctx, func(e eventbus.Event[int]) {
					handled++
					if e.Body() > 1 {
						testutil.Is(t, stage(i+1).Send(ctx, e.Body()-1), nil)
					}
				}))
			}))
		}
		for i := range 4 {
			testutil.OK(t, stage(i).Send(k.Context(), 5))
		}
		k.Settle()
		testutil.Equal(t, handled, 20)
	})
	t.Logf("%.0f schedules a second", float64(*schedules)/time.Since(start).Seconds())
}
