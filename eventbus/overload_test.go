package eventbus_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestARequestWhoseCallerHasGoneNeverBegins(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		consumer := testutil.Must(double.Consume(r.Ctx, func(message) { t.Error("it began") }))
		consumer.Pause()
		err := testutil.Err(double.Request(r.Ctx, 1, eventbus.Timeout(time.Second)))
		testutil.Is(t, err, eventbus.ErrTimeout)
		testutil.Equal(t, delivered(err), false)
		ctx, cancel := context.WithCancel(r.Ctx)
		double.RequestAsync(ctx, 2)
		cancel()
		synctest.Wait()
		consumer.Resume()
		time.Sleep(time.Minute)
		testutil.Equal(t, r.Dead.Len(), 0)
		testutil.Has(t, r.Log(), "the request was not handled") // nobody asked the future
		a := testutil.Must(inspect.Take(r.Ctx)).Addresses[0]
		testutil.Are(t, []uint64{a.Refused, a.Handled, uint64(a.Backlog)}, 2, 0, 0)
	})
}

func TestSuccessesHoldUnderOverloadAndRecoverAfterIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		mean time.Duration
		work func(ctx context.Context, mean time.Duration) error
	}{
		"it awaits a blocking call": {10 * time.Millisecond, nil},
		"it ignores its context":    {10 * time.Millisecond, func(_ context.Context, d time.Duration) error { time.Sleep(d); return nil }},
		"it heeds its context":      {10 * time.Millisecond, vertigo.Sleep},
		"it is slow":                {200 * time.Millisecond, vertigo.Sleep},
		"its time varies": {10 * time.Millisecond, func(ctx context.Context, d time.Duration) error {
			return vertigo.Sleep(ctx, time.Duration(random.ExpFloat64()*float64(d)))
		}},
	} {
		for _, times := range []time.Duration{2, 10} {
			t.Run(fmt.Sprintf("%s, %d times", name, times), func(t *testing.T) {
				testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
					const overload = 8 * time.Second
					ctx, _ := r.Instance(deploy.Worker())
					if c.work != nil {
						testutil.Must(double.Handle(ctx, func(ctx context.Context, n int) (int, error) { return n, c.work(ctx, c.mean) }, eventbus.MaxInFlight(1)))
					} else {
						testutil.Must(double.Handle(ctx, func(ctx context.Context, n int) (int, error) {
							return future.Blocking(ctx, func(context.Context) (int, error) { time.Sleep(c.mean); return n, nil }).Await(ctx)
						}))
					}
					var successes atomic.Int64
					for start := time.Now(); time.Since(start) < overload+3*time.Second; {
						sent, gap := time.Since(start), 2*c.mean
						go func() {
							err := testutil.Err(double.Request(r.Ctx, 1, eventbus.Timeout(time.Second)))
							if done := time.Since(start); err == nil && done > overload/2 && done <= overload {
								successes.Add(1)
							} else if err != nil && sent > overload+time.Second {
								t.Errorf("a request at %v failed: %v", sent, err)
							}
						}()
						if sent < overload {
							gap = c.mean / times
						}
						time.Sleep(gap)
					}
					time.Sleep(time.Second)
					if capacity := int64(overload / 2 / c.mean); successes.Load() < capacity*7/10 {
						t.Errorf("%d succeeded, of a capacity of %d", successes.Load(), capacity)
					}
				})
			})
		}
	}
}

func TestABacklogThatMeetsItsDeadlinesIsNotShed(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Must(double.Handle(r.Ctx, func(ctx context.Context, n int) (int, error) {
			return n, vertigo.Sleep(ctx, 10*time.Millisecond)
		}, eventbus.MaxInFlight(1)))
		var replies []*future.Future[int]
		for n := range 99 {
			replies = append(replies, double.RequestAsync(r.Ctx, n, eventbus.Timeout(time.Second)))
		}
		testutil.OK(t, testutil.Err(future.All(replies...).Await(r.Ctx)))
	})
}

func TestRotationPassesOverAnInstanceThatIsRestarting(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(double.Handle(ctx, func(_ context.Context, n int) (int, error) { return 2 / n, nil }))
		}, deploy.Instances(2), deploy.Supervise(actor.Restart(5, time.Minute)))
		request := func(n int) error { return testutil.Err(double.Request(r.Ctx, n)) }
		testutil.Says(t, request(0), "divide")
		synctest.Wait()
		testutil.Takes(t, 0, func() { testutil.OK(t, errors.Join(request(1), request(1), request(1))) })
		testutil.Says(t, request(0), "divide")
		synctest.Wait()
		testutil.Takes(t, 10*time.Millisecond, func() { testutil.OK(t, request(1)) }) // with no other, it waits
	})
}

func TestHooksAndInterceptorsThatSendDoNotRecurse(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		_, consumer := collect(r.Ctx, eventbus.Capacity(1))
		consumer.Pause()
		sendAll(t, r.Ctx, 1)
		var fromHook, fromInterceptor testutil.List[error]
		remove := eventbus.From(r.Ctx).OnDeadLetter(func(eventbus.DeadLetter) { fromHook.Add(numbers.Publish(r.Ctx, 2)) })
		testutil.Is(t, numbers.Publish(r.Ctx, 3), eventbus.ErrFull)
		testutil.Equal(t, fromHook.Len(), 1)
		testutil.Is(t, fromHook.All()[0], eventbus.ErrFull)
		testutil.Equal(t, eventbus.From(r.Ctx).DeadLetters(), 2)
		testutil.Has(t, r.Log(), "dead letter")
		remove()

		defer eventbus.From(r.Ctx).InterceptOutbound(func(ctx context.Context, _ *eventbus.Delivery) error {
			fromInterceptor.Add(numbers.Send(ctx, 4))
			return nil
		})()
		testutil.Is(t, numbers.Send(r.Ctx, 5), eventbus.ErrFull)
		testutil.Says(t, fromInterceptor.All()[0], "an interceptor sends")
	})
}

func TestALoopOfSendWaitLetsOtherVerticlesRun(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		got, _ := collect(r.NewContext())
		sent := 0
		r.In(r.Ctx, func() {
			for ; got.Len() == 0 && sent < 1000; sent++ {
				testutil.Is(t, numbers.SendWait(r.Ctx, sent), nil)
			}
		})
		testutil.Equal(t, sent < 100, true)
	}, vertigo.WithEventLoops(1))
}

func TestWakeUpsDoNotStarveTasksThatHaveNotBegun(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		// Each of two tasks wakes the other before it waits, so a wake-up is always queued.
		const rounds = 10_000
		wakeUps, postedAt := 0, 0
		baton := future.NewPromise[int](r.Ctx)
		relay := func() {
			for ; wakeUps < rounds; wakeUps++ {
				other := baton
				baton = future.NewPromise[int](r.Ctx)
				other.Complete(0)
				testutil.Must(baton.Future().Await(r.Ctx))
			}
			baton.Complete(0)
		}
		r.In(r.Ctx, func() {
			testutil.Is(t, errors.Join(r.Ctx.Post(relay), r.Ctx.Post(relay), r.Ctx.Post(func() { postedAt = wakeUps })), nil)
		})
		synctest.Wait()
		testutil.Equal(t, postedAt > 0 && postedAt < 100, true)
	})
}

// A collection lets go of the table between batches, while consumers close and their counts move.
func TestASnapshotCountsEachMessageOnceWhileAddressesComeAndGo(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		const count = 3000
		topic := func(n int) eventbus.Topic[int] { return eventbus.NewTopic[int](strconv.Itoa(n)) }
		consume := func(n int) *eventbus.Consumer {
			return testutil.Must(topic(n).Consume(r.Ctx, func(eventbus.Event[int]) {}))
		}
		var consumers []*eventbus.Consumer
		for n := range count {
			consumers = append(consumers, consume(n))
			testutil.OK(t, topic(n).Send(r.Ctx, n))
		}
		synctest.Wait()
		var over atomic.Bool
		go func() {
			defer over.Store(true)
			for round := range 3 * count {
				n := round % count
				testutil.Is(t, consumers[n].Close(), nil)
				consumers[(n+count/2)%count] = replace(consumers[(n+count/2)%count], consume((n+count/2)%count))
				if n%64 == 0 {
					runtime.Gosched()
				}
			}
		}()
		for last := false; !last; {
			last = over.Load()
			var sent, handled uint64
			for _, a := range testutil.Must(inspect.Take(r.Ctx)).Addresses {
				sent, handled = sent+a.Sent, handled+a.Handled
			}
			testutil.Are(t, []uint64{sent, handled}, count, count)
		}
	})
}

func replace(old, next *eventbus.Consumer) *eventbus.Consumer {
	_ = old.Close() // it never fails
	return next
}
