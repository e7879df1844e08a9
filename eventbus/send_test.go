package eventbus_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	numbers = eventbus.NewTopic[int]("numbers")
	double  = eventbus.NewAddress[int, int]("double")
)

func collect(ctx *vertigo.Context, opts ...eventbus.ConsumeOption) (*testutil.List[int], *eventbus.Consumer) {
	got := new(testutil.List[int])
	return got, testutil.Must(numbers.Consume(ctx, func(e eventbus.Event[int]) { got.Add(e.Body()) }, opts...))
}

func sendAll(t *testing.T, ctx context.Context, bodies ...int) {
	t.Helper()
	for _, body := range bodies {
		testutil.OK(t, numbers.Send(ctx, body))
	}
}

func delivered(err error) bool {
	failure, _ := errors.AsType[*eventbus.Error](err)
	return failure.Delivered
}

func deadBodies(r *testutil.Runtime) (bodies []int) {
	for _, letter := range r.Dead.All() {
		bodies = append(bodies, letter.Body.(int))
	}
	return bodies
}

func TestSendRotatesAndPublishReachesAll(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Is(t, numbers.Send(r.Ctx, 0), eventbus.ErrNoHandlers)
		testutil.OK(t, numbers.Publish(r.Ctx, 0))
		a, _ := collect(r.NewContext())
		b, second := collect(r.NewContext())
		c, _ := collect(r.NewContext())
		sendAll(t, r.Ctx, 1, 2, 3, 4, 5, 6)
		testutil.OK(t, numbers.Publish(r.Ctx, 7))
		synctest.Wait()
		testutil.OK(t, errors.Join(second.Close(), second.Close()))
		sendAll(t, r.Ctx, 8, 9, 10, 11)
		synctest.Wait()
		testutil.Are(t, a.All(), 1, 4, 7, 8, 10)
		testutil.Are(t, b.All(), 2, 5, 7)
		testutil.Are(t, c.All(), 3, 6, 7, 9, 11)
	})
}

func TestBurstsOfPublishesKeepTheirOrderAmongOtherTasks(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var lists []*testutil.List[int]
		var contexts []*vertigo.Context
		for range 5 {
			ctx := r.NewContext()
			got, _ := collect(ctx)
			lists, contexts = append(lists, got), append(contexts, ctx)
		}
		publish := func() {
			for i := range 3000 {
				if i%700 != 0 {
					testutil.Is(t, numbers.Publish(r.Ctx, i), nil)
					continue
				}
				for c, ctx := range contexts {
					testutil.Is(t, ctx.Post(func() { lists[c].Add(i) }), nil)
				}
			}
		}
		publish()
		r.In(r.Ctx, publish)
		synctest.Wait()
		for _, got := range lists {
			testutil.Are(t, got.All(), append(testutil.Count(3000), testutil.Count(3000)...)...)
		}
	}, vertigo.WithEventLoops(2))
}

func TestHeadersAndBodies(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		topic, body := eventbus.NewTopic[*int]("any text: *.\x00 é"), new(int)
		events := make(chan eventbus.Event[*int], 2)
		testutil.Must(topic.Consume(r.Ctx, func(e eventbus.Event[*int]) { events <- e }))
		sender, cancel := context.WithCancel(r.Ctx)
		testutil.OK(t, topic.Publish(sender, body, eventbus.Header("Tag", "a"), eventbus.Header("tag", "b")))
		cancel()
		e := <-events
		testutil.Equal(t, e.Body(), body)
		testutil.Equal(t, fmt.Sprint(e.Header("TAG"), e.IsPublished(), maps.Collect(e.Headers())), "atrue map[Tag:a tag:b]")
		testutil.Equal(t, e.Address(), topic.Name())
		testutil.OK(t, e.Context().Err())
		testutil.Is(t, topic.Send(sender, nil), context.Canceled)
		testutil.OK(t, topic.Send(r.Bind(t.Context()), nil))
		testutil.Equal(t, (<-events).IsPublished(), false)
	})
}

func TestOneNameHasOneType(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		got, consumer := collect(r.Ctx)
		words, untyped := eventbus.NewTopic[string]("numbers"), eventbus.NewAddress[any, any]("numbers")
		testutil.Says(t, words.Send(r.Ctx, "x"), "string", "int")
		testutil.Is(t, words.Publish(r.Ctx, "x"), eventbus.ErrType)
		testutil.Is(t, testutil.Err(words.Consume(r.Ctx, func(eventbus.Event[string]) {})), eventbus.ErrType)
		testutil.Is(t, untyped.Send(r.Ctx, "x"), eventbus.ErrType)
		testutil.Is(t, untyped.Send(r.Ctx, nil), eventbus.ErrType)
		testutil.Is(t, testutil.Err(untyped.Request(r.Ctx, 1)), eventbus.ErrType) // a topic cannot answer
		testutil.OK(t, untyped.Send(r.Ctx, 1))
		synctest.Wait()
		testutil.Are(t, got.All(), 1)
		testutil.OK(t, consumer.Close())
		testutil.Must(words.Consume(r.Ctx, func(eventbus.Event[string]) {}))

		testutil.Must(eventbus.NewAddress[any, any]("double").Handle(r.Ctx, func(_ context.Context, v any) (any, error) {
			return map[any]any{1: 2, 2: "four"}[v], nil
		}))
		testutil.Equal(t, testutil.Must(double.Request(r.Ctx, 1)), 2)
		testutil.Is(t, testutil.Err(double.Request(r.Ctx, 2)), eventbus.ErrType)
	})
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ignore, long := func(eventbus.Event[int]) {}, eventbus.NewTopic[int](strings.Repeat("x", 1<<20))
		for want, errs := range map[string][]error{
			"address is empty": {
				eventbus.Topic[int]{}.Send(r.Ctx, 1), eventbus.NewTopic[int]("").Publish(r.Ctx, 1),
				testutil.Err(eventbus.Address[int, int]{}.Request(r.Ctx, 1)), testutil.Err(eventbus.Topic[int]{}.Consume(r.Ctx, ignore)),
			},
			"too long":       {long.Send(r.Ctx, 1), long.SendWait(r.Ctx, 1), testutil.Err(long.Consume(r.Ctx, ignore))},
			"Runtime.Bind":   {numbers.Send(t.Context(), 1), testutil.Err(double.RequestAsync(t.Context(), 1).Await(r.Ctx))},
			"context is nil": {testutil.Err(numbers.Consume(nil, ignore)), numbers.Send((*vertigo.Context)(nil), 1)},
			"handler is nil": {testutil.Err(numbers.Consume(r.Ctx, nil)), testutil.Err(double.Handle(r.Ctx, nil))},
			"at least 1": {
				testutil.Err(numbers.Consume(r.Ctx, ignore, eventbus.Capacity(0))),
				testutil.Err(numbers.Consume(r.Ctx, ignore, eventbus.MaxInFlight(-1))),
			},
			"must be positive": {testutil.Err(double.Request(r.Ctx, 1, eventbus.Timeout(0)))},
			"name is empty":    {numbers.Send(r.Ctx, 1, eventbus.Header("", "x"))},
		} {
			for _, err := range errs {
				testutil.Says(t, err, want)
				testutil.Equal(t, delivered(err) || len(err.Error()) > 500, false)
			}
		}
		testutil.OK(t, r.Close(t.Context()))
		testutil.Is(t, numbers.Send(r.Ctx, 1), vertigo.ErrClosed)
		testutil.Is(t, numbers.Publish(r.Bind(t.Context()), 1), eventbus.ErrGone)
		testutil.Is(t, testutil.Err(numbers.Consume(r.NewContext(), ignore)), vertigo.ErrClosed)
	})
}

func TestAFullConsumerIsPassedOver(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		small, first := collect(r.Ctx, eventbus.Capacity(1))
		large, second := collect(r.Ctx, eventbus.Capacity(4))
		first.Pause()
		second.Pause()
		sendAll(t, r.Ctx, 1, 2, 3, 4)
		err := numbers.Publish(r.Ctx, 5)
		testutil.Is(t, err, eventbus.ErrFull)
		testutil.Equal(t, delivered(err), true)
		testutil.Is(t, numbers.Send(r.Ctx, 6), eventbus.ErrFull)
		synctest.Wait()
		testutil.Equal(t, small.Len()+large.Len(), 0)

		second.Resume()
		testutil.OK(t, numbers.SendWait(r.Ctx, 7))
		testutil.OK(t, first.Close())
		synctest.Wait()
		testutil.Are(t, large.All(), 2, 3, 4, 5, 7)
		testutil.Are(t, deadBodies(r), 5, 1)
		testutil.Equal(t, eventbus.From(r.Ctx).DeadLetters(), 2)
	})
}

func TestTheDefaultCapacityCountsSuspendedMessages(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var consumer *eventbus.Consumer
		r.In(r.Ctx, func() {
			consumer = testutil.Must(numbers.Consume(r.Ctx, func(eventbus.Event[int]) {
				consumer.Pause()
				_ = vertigo.Sleep(r.Ctx, time.Second) // however it ends
			}))
		})
		sendAll(t, r.Ctx, testutil.Count(65_536)...)
		synctest.Wait()
		testutil.Is(t, numbers.Send(r.Ctx, 0), eventbus.ErrFull)
		testutil.Takes(t, time.Second, func() { testutil.OK(t, numbers.SendWait(r.Ctx, 0)) })
	})
}

func TestSendWaitServesInOrderAndFailsWithItsCause(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		got, consumer := collect(r.NewContext(), eventbus.Capacity(1))
		consumer.Pause()
		for i := range 50 {
			testutil.OK(t, r.Ctx.Post(func() { testutil.Is(t, numbers.SendWait(r.Ctx, i), nil) }))
		}
		synctest.Wait()
		testutil.Takes(t, time.Second, func() {
			err := numbers.SendWait(r.Ctx, -1, eventbus.Timeout(time.Second))
			testutil.Is(t, err, eventbus.ErrFull)
			testutil.Is(t, err, eventbus.ErrTimeout)
			testutil.Equal(t, delivered(err), false)
		})
		consumer.Resume()
		synctest.Wait()
		testutil.Are(t, got.All(), testutil.Count(50)...)

		consumer.Pause()
		sendAll(t, r.Ctx, 1)
		sender, d := r.Instance()
		r.Ctx.After(time.Second, func() { testutil.Is(t, d.Undeploy(r.Ctx), nil) })
		testutil.Is(t, numbers.SendWait(sender, 2), vertigo.ErrClosed)
		r.Ctx.After(time.Second, func() { testutil.Is(t, consumer.Close(), nil) })
		testutil.Takes(t, time.Second, func() { testutil.Is(t, numbers.SendWait(r.Ctx, 2), eventbus.ErrGone) })
	})
}

func TestMaxInFlightCountsWaits(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		for limit, want := range map[int]time.Duration{1: 6 * time.Second, 3: 2 * time.Second, 100: time.Second} {
			ctx, d := r.Instance(kind...)
			var order testutil.List[int]
			testutil.Must(numbers.Consume(ctx, func(e eventbus.Event[int]) {
				order.Add(e.Body())
				testutil.Is(t, vertigo.Sleep(ctx, time.Second), nil)
				panic("its turn still ends")
			}, eventbus.MaxInFlight(limit)))
			sendAll(t, r.Ctx, testutil.Count(6)...)
			testutil.Takes(t, want, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
			if ctx.Kind() != vertigo.MultiThreadedWorker {
				testutil.Are(t, order.All(), testutil.Count(6)...)
			}
		}
	})
}

func TestAHandlerMayCloseItsOwnConsumer(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var got testutil.List[int]
		r.In(r.Ctx, func() {
			var consumer *eventbus.Consumer
			consumer = testutil.Must(numbers.Consume(r.Ctx, func(e eventbus.Event[int]) {
				testutil.Is(t, consumer.Close(), nil)
				got.Add(e.Body())
			}))
			sendAll(t, r.Ctx, 1, 2, 3)
		})
		synctest.Wait()
		testutil.Are(t, got.All(), 1)
		testutil.Are(t, deadBodies(r), 2, 3)
	})
}

func TestManyAddressesComeAndGoUnderTraffic(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		got, _ := collect(r.Ctx)
		var churn sync.WaitGroup
		churn.Go(func() {
			var consumers []*eventbus.Consumer
			for i := range 3000 {
				consumers = append(consumers, testutil.Must(eventbus.NewTopic[int](strconv.Itoa(i)).Consume(r.Ctx, func(eventbus.Event[int]) {})))
			}
			for i, consumer := range consumers {
				testutil.Is(t, errors.Join(eventbus.NewTopic[int](strconv.Itoa(i)).Send(r.Ctx, i), consumer.Close()), nil)
			}
		})
		sendAll(t, r.Ctx, testutil.Count(30_000)...)
		churn.Wait()
		synctest.Wait()
		testutil.Equal(t, got.Len(), 30_000)
	})
}
