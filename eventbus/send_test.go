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
	"github.com/vertigo/vertigo/internal/rig"
)

var (
	numbers = eventbus.NewTopic[int]("numbers")
	double  = eventbus.NewAddress[int, int]("double")
)

func collect(ctx *vertigo.Context, opts ...eventbus.ConsumeOption) (*rig.List[int], *eventbus.Consumer) {
	got := new(rig.List[int])
	return got, rig.Must(numbers.Consume(ctx, func(e eventbus.Event[int]) { got.Add(e.Body()) }, opts...))
}

func sendAll(t *testing.T, ctx context.Context, bodies ...int) {
	t.Helper()
	for _, body := range bodies {
		rig.OK(t, numbers.Send(ctx, body))
	}
}

func delivered(err error) bool {
	failure, _ := errors.AsType[*eventbus.Error](err)
	return failure.Delivered
}

func deadBodies(r *rig.Rig) (bodies []int) {
	for _, letter := range r.Dead.All() {
		bodies = append(bodies, letter.Body.(int))
	}
	return bodies
}

func TestSendRotatesAndPublishReachesAll(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		rig.Is(t, numbers.Send(r.Ctx, 0), eventbus.ErrNoHandlers)
		rig.OK(t, numbers.Publish(r.Ctx, 0))
		a, _ := collect(r.NewContext())
		b, second := collect(r.NewContext())
		c, _ := collect(r.NewContext())
		sendAll(t, r.Ctx, 1, 2, 3, 4, 5, 6)
		rig.OK(t, numbers.Publish(r.Ctx, 7))
		synctest.Wait()
		rig.OK(t, errors.Join(second.Close(), second.Close()))
		sendAll(t, r.Ctx, 8, 9, 10, 11)
		synctest.Wait()
		rig.Are(t, a.All(), 1, 4, 7, 8, 10)
		rig.Are(t, b.All(), 2, 5, 7)
		rig.Are(t, c.All(), 3, 6, 7, 9, 11)
	})
}

func TestBurstsOfPublishesKeepTheirOrderAmongOtherTasks(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var lists []*rig.List[int]
		var contexts []*vertigo.Context
		for range 5 {
			ctx := r.NewContext()
			got, _ := collect(ctx)
			lists, contexts = append(lists, got), append(contexts, ctx)
		}
		publish := func() {
			for i := range 3000 {
				if i%700 != 0 {
					rig.Is(t, numbers.Publish(r.Ctx, i), nil)
					continue
				}
				for c, ctx := range contexts {
					rig.Is(t, ctx.Post(func() { lists[c].Add(i) }), nil)
				}
			}
		}
		publish()
		r.In(r.Ctx, publish)
		synctest.Wait()
		for _, got := range lists {
			rig.Are(t, got.All(), append(rig.Count(3000), rig.Count(3000)...)...)
		}
	}, vertigo.WithEventLoops(2))
}

func TestHeadersAndBodies(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		topic, body := eventbus.NewTopic[*int]("any text: *.\x00 é"), new(int)
		events := make(chan eventbus.Event[*int], 2)
		rig.Must(topic.Consume(r.Ctx, func(e eventbus.Event[*int]) { events <- e }))
		sender, cancel := context.WithCancel(r.Ctx)
		rig.OK(t, topic.Publish(sender, body, eventbus.Header("Tag", "a"), eventbus.Header("tag", "b")))
		cancel()
		e := <-events
		rig.Equal(t, e.Body(), body)
		rig.Equal(t, fmt.Sprint(e.Header("TAG"), e.IsPublished(), maps.Collect(e.Headers())), "atrue map[Tag:a tag:b]")
		rig.Equal(t, e.Address(), topic.Name())
		rig.OK(t, e.Context().Err())
		rig.Is(t, topic.Send(sender, nil), context.Canceled)
		rig.OK(t, topic.Send(r.Bind(t.Context()), nil))
		rig.Equal(t, (<-events).IsPublished(), false)
	})
}

func TestOneNameHasOneType(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		got, consumer := collect(r.Ctx)
		words, untyped := eventbus.NewTopic[string]("numbers"), eventbus.NewAddress[any, any]("numbers")
		rig.Says(t, words.Send(r.Ctx, "x"), "string", "int")
		rig.Is(t, words.Publish(r.Ctx, "x"), eventbus.ErrType)
		rig.Is(t, rig.Err(words.Consume(r.Ctx, func(eventbus.Event[string]) {})), eventbus.ErrType)
		rig.Is(t, untyped.Send(r.Ctx, "x"), eventbus.ErrType)
		rig.Is(t, untyped.Send(r.Ctx, nil), eventbus.ErrType)
		rig.Is(t, rig.Err(untyped.Request(r.Ctx, 1)), eventbus.ErrType) // a topic cannot answer
		rig.OK(t, untyped.Send(r.Ctx, 1))
		synctest.Wait()
		rig.Are(t, got.All(), 1)
		rig.OK(t, consumer.Close())
		rig.Must(words.Consume(r.Ctx, func(eventbus.Event[string]) {}))

		rig.Must(eventbus.NewAddress[any, any]("double").Handle(r.Ctx, func(_ context.Context, v any) (any, error) {
			return map[any]any{1: 2, 2: "four"}[v], nil
		}))
		rig.Equal(t, rig.Must(double.Request(r.Ctx, 1)), 2)
		rig.Is(t, rig.Err(double.Request(r.Ctx, 2)), eventbus.ErrType)
	})
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ignore, long := func(eventbus.Event[int]) {}, eventbus.NewTopic[int](strings.Repeat("x", 1<<20))
		for want, errs := range map[string][]error{
			"address is empty": {
				eventbus.Topic[int]{}.Send(r.Ctx, 1), eventbus.NewTopic[int]("").Publish(r.Ctx, 1),
				rig.Err(eventbus.Address[int, int]{}.Request(r.Ctx, 1)), rig.Err(eventbus.Topic[int]{}.Consume(r.Ctx, ignore)),
			},
			"too long":       {long.Send(r.Ctx, 1), long.SendWait(r.Ctx, 1), rig.Err(long.Consume(r.Ctx, ignore))},
			"Runtime.Bind":   {numbers.Send(t.Context(), 1), rig.Err(double.RequestAsync(t.Context(), 1).Await(r.Ctx))},
			"context is nil": {rig.Err(numbers.Consume(nil, ignore)), numbers.Send((*vertigo.Context)(nil), 1)},
			"handler is nil": {rig.Err(numbers.Consume(r.Ctx, nil)), rig.Err(double.Handle(r.Ctx, nil))},
			"at least 1": {
				rig.Err(numbers.Consume(r.Ctx, ignore, eventbus.Capacity(0))),
				rig.Err(numbers.Consume(r.Ctx, ignore, eventbus.MaxInFlight(-1))),
			},
			"must be positive": {rig.Err(double.Request(r.Ctx, 1, eventbus.Timeout(0)))},
			"name is empty":    {numbers.Send(r.Ctx, 1, eventbus.Header("", "x"))},
		} {
			for _, err := range errs {
				rig.Says(t, err, want)
				rig.Equal(t, delivered(err) || len(err.Error()) > 500, false)
			}
		}
		rig.OK(t, r.Close(t.Context()))
		rig.Is(t, numbers.Send(r.Ctx, 1), vertigo.ErrClosed)
		rig.Is(t, numbers.Publish(r.Bind(t.Context()), 1), eventbus.ErrGone)
		rig.Is(t, rig.Err(numbers.Consume(r.NewContext(), ignore)), vertigo.ErrClosed)
	})
}

func TestAFullConsumerIsPassedOver(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		small, first := collect(r.Ctx, eventbus.Capacity(1))
		large, second := collect(r.Ctx, eventbus.Capacity(4))
		first.Pause()
		second.Pause()
		sendAll(t, r.Ctx, 1, 2, 3, 4)
		err := numbers.Publish(r.Ctx, 5)
		rig.Is(t, err, eventbus.ErrFull)
		rig.Equal(t, delivered(err), true)
		rig.Is(t, numbers.Send(r.Ctx, 6), eventbus.ErrFull)
		synctest.Wait()
		rig.Equal(t, small.Len()+large.Len(), 0)

		second.Resume()
		rig.OK(t, numbers.SendWait(r.Ctx, 7))
		rig.OK(t, first.Close())
		synctest.Wait()
		rig.Are(t, large.All(), 2, 3, 4, 5, 7)
		rig.Are(t, deadBodies(r), 5, 1)
		rig.Equal(t, eventbus.From(r.Ctx).DeadLetters(), 2)
	})
}

func TestTheDefaultCapacityCountsSuspendedMessages(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var consumer *eventbus.Consumer
		r.In(r.Ctx, func() {
			consumer = rig.Must(numbers.Consume(r.Ctx, func(eventbus.Event[int]) {
				consumer.Pause()
				_ = vertigo.Sleep(r.Ctx, time.Second) // however it ends
			}))
		})
		sendAll(t, r.Ctx, rig.Count(65_536)...)
		synctest.Wait()
		rig.Is(t, numbers.Send(r.Ctx, 0), eventbus.ErrFull)
		rig.Takes(t, time.Second, func() { rig.OK(t, numbers.SendWait(r.Ctx, 0)) })
	})
}

func TestSendWaitServesInOrderAndFailsWithItsCause(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		got, consumer := collect(r.NewContext(), eventbus.Capacity(1))
		consumer.Pause()
		for i := range 50 {
			rig.OK(t, r.Ctx.Post(func() { rig.Is(t, numbers.SendWait(r.Ctx, i), nil) }))
		}
		synctest.Wait()
		rig.Takes(t, time.Second, func() {
			err := numbers.SendWait(r.Ctx, -1, eventbus.Timeout(time.Second))
			rig.Is(t, err, eventbus.ErrFull)
			rig.Is(t, err, eventbus.ErrTimeout)
			rig.Equal(t, delivered(err), false)
		})
		consumer.Resume()
		synctest.Wait()
		rig.Are(t, got.All(), rig.Count(50)...)

		consumer.Pause()
		sendAll(t, r.Ctx, 1)
		sender, d := r.Instance()
		r.Ctx.After(time.Second, func() { rig.Is(t, d.Undeploy(r.Ctx), nil) })
		rig.Is(t, numbers.SendWait(sender, 2), vertigo.ErrClosed)
		r.Ctx.After(time.Second, func() { rig.Is(t, consumer.Close(), nil) })
		rig.Takes(t, time.Second, func() { rig.Is(t, numbers.SendWait(r.Ctx, 2), eventbus.ErrGone) })
	})
}

func TestMaxInFlightCountsWaits(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		for limit, want := range map[int]time.Duration{1: 6 * time.Second, 3: 2 * time.Second, 100: time.Second} {
			ctx, d := r.Instance(kind...)
			var order rig.List[int]
			rig.Must(numbers.Consume(ctx, func(e eventbus.Event[int]) {
				order.Add(e.Body())
				rig.Is(t, vertigo.Sleep(ctx, time.Second), nil)
				panic("its turn still ends")
			}, eventbus.MaxInFlight(limit)))
			sendAll(t, r.Ctx, rig.Count(6)...)
			rig.Takes(t, want, func() { rig.OK(t, d.Undeploy(r.Ctx)) })
			if ctx.Kind() != vertigo.MultiThreadedWorker {
				rig.Are(t, order.All(), rig.Count(6)...)
			}
		}
	})
}

func TestAHandlerMayCloseItsOwnConsumer(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var got rig.List[int]
		r.In(r.Ctx, func() {
			var consumer *eventbus.Consumer
			consumer = rig.Must(numbers.Consume(r.Ctx, func(e eventbus.Event[int]) {
				rig.Is(t, consumer.Close(), nil)
				got.Add(e.Body())
			}))
			sendAll(t, r.Ctx, 1, 2, 3)
		})
		synctest.Wait()
		rig.Are(t, got.All(), 1)
		rig.Are(t, deadBodies(r), 2, 3)
	})
}

func TestManyAddressesComeAndGoUnderTraffic(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		got, _ := collect(r.Ctx)
		var churn sync.WaitGroup
		churn.Go(func() {
			var consumers []*eventbus.Consumer
			for i := range 3000 {
				consumers = append(consumers, rig.Must(eventbus.NewTopic[int](strconv.Itoa(i)).Consume(r.Ctx, func(eventbus.Event[int]) {})))
			}
			for i, consumer := range consumers {
				rig.Is(t, errors.Join(eventbus.NewTopic[int](strconv.Itoa(i)).Send(r.Ctx, i), consumer.Close()), nil)
			}
		})
		sendAll(t, r.Ctx, rig.Count(30_000)...)
		churn.Wait()
		synctest.Wait()
		rig.Equal(t, got.Len(), 30_000)
	})
}
