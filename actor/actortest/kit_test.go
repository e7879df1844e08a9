package actortest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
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
	greet  = eventbus.NewAddress[string, string]("greet")
	title  = eventbus.NewAddress[string, string]("title")
	visits = eventbus.NewTopic[string]("visits")
)

// host greets people by a title that it asks for, and announces each hour.
type host struct{ seen, hours int }

func (h *host) Start(ctx *vertigo.Context) error {
	ctx.Every(time.Hour, func() { h.hours++ })
	_, err := greet.Handle(ctx, func(handling context.Context, name string) (string, error) {
		prefix, err := title.Request(handling, name, eventbus.Header("lang", "en"), eventbus.Timeout(10*time.Second))
		if err != nil {
			return "", err
		}
		h.seen++
		return prefix + " " + name, visits.Publish(ctx, name)
	})
	return err
}

type startFunc func(*vertigo.Context) error

func (f startFunc) Start(ctx *vertigo.Context) error { return f(ctx) }

func TestAVerticleAloneWithAStubAndARecorder(t *testing.T) {
	for _, kind := range []deploy.Option{deploy.Instances(1), deploy.Worker(), deploy.MultiThreadedWorker()} {
		actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
			h, seen := &host{}, actortest.Record(k, visits)
			actortest.Stub(k, title, func(context.Context, string) (string, error) { return "Dr", nil })
			k.Deploy(h, kind)
			testutil.Equal(t, testutil.Must(greet.Request(k.Context(), "Ada")), "Dr Ada")
			testutil.OK(t, greet.Send(k.Context(), "Grace"))
			testutil.Equal(t, h.seen, 1) // nothing runs while the test does
			k.Settle()
			testutil.Equal(t, h.seen, 2)
			testutil.Equal(t, seen.Next().IsPublished(), true)
			testutil.Are(t, seen.Bodies(), "Ada", "Grace")
		})
	}
}

func TestAProbeRepliesFailsOrStaysSilent(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		titles := actortest.NewProbe(k, title)
		k.Deploy(&host{})
		ask := func(name string) *future.Future[string] { return greet.RequestAsync(k.Context(), name) }
		a, b, c := ask("a"), ask("b"), ask("c")
		first := titles.Next()
		testutil.Equal(t, first.Header("lang"), "en")
		first.Reply("Ms")
		titles.Next().Fail(io.EOF)
		testutil.Equal(t, testutil.Must(a.Await(k.Context())), "Ms a")
		testutil.Is(t, testutil.Err(b.Await(k.Context())), io.EOF)
		testutil.Takes(t, 10*time.Second, func() { testutil.Is(t, testutil.Err(c.Await(k.Context())), eventbus.ErrTimeout) })
		testutil.Are(t, titles.Bodies(), "a", "b", "c")
		ask("left unanswered at the close")
	})
}

func TestTimeIsVirtualForEveryone(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		h := &host{}
		k.Deploy(h)
		k.SetHorizon(time.Minute) // which none of these waits is held to
		limit := testutil.Within(t, k.Context(), time.Hour)
		testutil.Takes(t, 30*24*time.Hour, func() { k.Advance(30 * 24 * time.Hour) })
		testutil.Equal(t, h.hours, 720)
		testutil.Is(t, limit.Err(), context.DeadlineExceeded)
		time.Sleep(90 * time.Minute)
		testutil.OK(t, vertigo.Sleep(k.Context(), time.Hour))
		testutil.Equal(t, h.hours, 722)
		testutil.Must(future.Blocking(k.Context(), func(context.Context) (int, error) {
			time.Sleep(time.Second)
			return 0, nil
		}).Await(k.Context()))
	})
}

func TestExpectedTroubleDoesNotFail(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		panics, letters := k.ExpectPanics(), k.ExpectDeadLetters()
		k.SetArgs("x")
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			consumer := testutil.Must(visits.Consume(ctx, func(eventbus.Event[string]) {}))
			return errors.Join(visits.Send(ctx, ctx.Args()[0]), consumer.Close(), ctx.Post(func() { panic("boom") }))
		}))
		testutil.Says(t, panics()[0], "boom")
		testutil.Equal(t, letters()[0].Body, "x")
	})
	actortest.Run(t, func(_ *testing.T, k *actortest.Kit) {
		k.ExpectLeaks()
		go func() { select {} }()
	})
}

func TestKitsInParallelDoNotMeet(t *testing.T) {
	for i := range 4 {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Parallel()
			actortest.Explore(t, 50, func(t *testing.T, k *actortest.Kit) {
				actortest.Stub(k, title, func(context.Context, string) (string, error) { return strconv.Itoa(i), nil })
				k.Deploy(&host{})
				testutil.Equal(t, testutil.Must(greet.Request(k.Context(), "x")), fmt.Sprint(i, " x"))
			})
		})
	}
}

// orders returns every order in which the schedules of a test make its notes.
func orders(t *testing.T, test func(k *actortest.Kit, note func(string))) []string {
	seen := map[string]bool{}
	actortest.Explore(t, 300, func(_ *testing.T, k *actortest.Kit) {
		var notes testutil.List[string]
		test(k, notes.Add)
		k.Advance(time.Minute)
		seen[strings.Join(notes.All(), "")] = true
	})
	return slices.Sorted(maps.Keys(seen))
}

func TestExploreVariesWhatCanVaryAndNothingElse(t *testing.T) {
	post := func(ctx *vertigo.Context, fn func()) { testutil.Is(t, ctx.Post(fn), nil) }
	instance := func(k *actortest.Kit, opts ...deploy.Option) (ctx *vertigo.Context) {
		k.Deploy(startFunc(func(c *vertigo.Context) error { ctx = c; return nil }), opts...)
		k.Settle()
		return ctx
	}
	twoContexts := func(opts ...deploy.Option) func(*actortest.Kit, func(string)) {
		return func(k *actortest.Kit, note func(string)) {
			a, b := instance(k, opts...), instance(k, opts...)
			post(a, func() { note("1") })
			post(a, func() { note("2") })
			post(b, func() { note("x") })
		}
	}
	testutil.Are(t, orders(t, twoContexts()), "12x", "1x2", "x12")
	testutil.Are(t, orders(t, twoContexts(deploy.Worker())), "12x", "1x2", "x12")
	testutil.Are(t, orders(t, twoContexts(deploy.LoopGroup("g"))), "12x")
	testutil.Equal(t, len(orders(t, twoContexts(deploy.MultiThreadedWorker()))), 6)

	testutil.Are(t, orders(t, func(k *actortest.Kit, note func(string)) {
		a, b := instance(k), instance(k)
		a.After(time.Second, func() { note("a") })
		b.After(time.Second, func() { note("b") })
		b.After(time.Second+1, func() { note("c") })
	}), "abc", "bac")

	blocking := func(call func(context.Context, func(context.Context) (string, error), ...future.Option) *future.Future[string]) []string {
		return orders(t, func(k *actortest.Kit, note func(string)) {
			for _, name := range []string{"a", "b"} {
				call(k.Context(), func(context.Context) (string, error) {
					time.Sleep(time.Second)
					return name, nil
				}).OnComplete(func(name string, _ error) { note(name) })
			}
		})
	}
	testutil.Are(t, blocking(future.Blocking[string]), "ab")
	testutil.Are(t, blocking(future.BlockingUnordered[string]), "ab", "ba")
}

func TestASeedFixesWhoGoesNextAfterAGoroutineIsWoken(t *testing.T) {
	explore := func(meanwhile func()) (orders []string) {
		actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
			var notes testutil.List[string]
			actortest.Record(k, visits)
			for range 5 {
				woken := future.NewPromise[bool](k.Context())
				testutil.OK(t, k.Context().Post(func() {
					woken.Complete(true)
					meanwhile()
					testutil.Is(t, visits.Send(k.Context(), "x"), nil)
					notes.Add("task")
				}))
				testutil.Must(woken.Future().Await(k.Context()))
				notes.Add("test")
			}
			k.Settle()
			orders = append(orders, strings.Join(notes.All(), " "))
		})
		return orders
	}
	testutil.Are(t, explore(func() {}), explore(runtime.Gosched)...)
}

func TestFaults(t *testing.T) {
	counts, slowest := map[int]bool{}, time.Duration(0)
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		seen, start := actortest.Record(k, visits), time.Now()
		k.MayDrop(visits, 0.5)
		k.MayDelay(visits, time.Second)
		for _, name := range []string{"a", "b", "c"} {
			testutil.OK(t, visits.Send(k.Context(), name))
		}
		k.Settle()
		k.MayDrop(visits, 0)
		testutil.OK(t, visits.Send(k.Context(), "z"))
		for seen.Next().Body() != "z" {
		}
		testutil.Equal(t, slices.IsSorted(seen.Bodies()), true)
		counts[len(seen.Bodies())], slowest = true, max(slowest, time.Since(start))
	})
	testutil.Equal(t, fmt.Sprint(len(counts), slowest), "4 1s")

	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		d := k.Deploy(&host{}, deploy.Supervise(actor.Stop()))
		k.MayDrop(greet, 1)
		testutil.Is(t, testutil.Err(greet.Request(k.Context(), "x")), eventbus.ErrTimeout)
		k.Crash(d)
		testutil.Is(t, d.Err(), actortest.ErrCrashed)
	})
}

func TestMessagesStillDelayedAtTheEndAreHandledInOrder(t *testing.T) {
	for _, opts := range [][]eventbus.ConsumeOption{nil, {eventbus.MaxInFlight(1)}} {
		actortest.Explore(t, short.Size(20, 3), func(t *testing.T, k *actortest.Kit) {
			var seen []string
			k.Deploy(startFunc(func(ctx *vertigo.Context) error {
				return testutil.Err(visits.Consume(ctx, func(e eventbus.Event[string]) { seen = append(seen, e.Body()) }, opts...))
			}))
			k.MayDelay(visits, time.Hour)
			for _, name := range []string{"a", "b", "c"} {
				testutil.OK(t, visits.Send(k.Context(), name))
			}
			t.Cleanup(func() { testutil.Are(t, seen, "a", "b", "c") })
		})
	}
}

func TestUnderExploreOthersMayRunBetweenTwoSendsOfTheTest(t *testing.T) {
	seen := map[bool]bool{}
	actortest.Explore(t, 40, func(t *testing.T, k *actortest.Kit) {
		var got testutil.List[string]
		testutil.Must(visits.Consume(k.Context(), func(e eventbus.Event[string]) { got.Add(e.Body()) }))
		testutil.OK(t, visits.Send(k.Context(), "first"))
		testutil.OK(t, visits.Send(k.Context(), "second"))
		seen[got.Len() > 0] = true
	})
	testutil.Equal(t, seen[true], true)
	testutil.Equal(t, seen[false], true)
}
