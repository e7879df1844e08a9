package eventbus_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type message = eventbus.Message[int, int]

// keep registers a consumer that leaves the answering to the test.
func keep(ctx *vertigo.Context) <-chan message {
	kept := make(chan message, 16)
	testutil.Must(double.Consume(ctx, func(m message) { kept <- m }))
	return kept
}

func TestRequestsAreAnsweredWhereverTheyAreMade(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		testutil.Must(double.Handle(ctx, func(handling context.Context, n int) (int, error) {
			if n == 0 {
				return 0, nil
			}
			rest, err := double.Request(handling, n-1) // to itself, which a wait allows
			return rest + 2, err
		}))
		testutil.Equal(t, testutil.Must(double.Request(r.Ctx, 5)), 10)
		testutil.Equal(t, testutil.Must(double.RequestAsync(r.Ctx, 5).Await(r.Ctx)), 10)
		r.In(ctx, func() { testutil.Equal(t, testutil.Must(double.Request(ctx, 5)), 10) })
	}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
}

func TestARequestFailsAtOnceWithItsCause(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		testutil.Takes(t, 0, func() {
			err := testutil.Err(double.Request(r.Ctx, 0))
			testutil.Is(t, err, eventbus.ErrNoHandlers)
			testutil.Equal(t, delivered(err), false)

			ctx, _ := r.Instance(kind...)
			testutil.Must(double.Handle(ctx, func(_ context.Context, n int) (int, error) {
				switch n {
				case 1:
					panic("boom")
				case 2:
					runtime.Goexit()
				}
				return 0, &eventbus.Failure{Code: 404, Message: "not here"}
			}, eventbus.Capacity(1)))
			testutil.Says(t, testutil.Err(double.Request(r.Ctx, 1)), "boom")
			testutil.Says(t, testutil.Err(double.Request(r.Ctx, 2)), "Goexit")
			err = testutil.Err(double.Request(r.Ctx, 3))
			failure, _ := errors.AsType[*eventbus.Failure](err)
			testutil.Equal(t, fmt.Sprint(failure.Code, delivered(err)), "404 true")

			testutil.OK(t, double.Send(r.Ctx, 3))
			synctest.Wait()
			testutil.Has(t, r.Log(), "not here")
			testutil.Equal(t, r.Panics.Len(), 2)
		})
	})
}

func TestAKeptRequestFailsWhenEitherSideEnds(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		consumer, serving := r.Instance()
		requester, asking := r.Instance()
		kept := keep(consumer)
		testutil.Takes(t, time.Second, func() { // each drain gives its request half a second
			orphan := double.RequestAsync(requester, 1)
			m := <-kept
			testutil.OK(t, asking.Undeploy(r.Ctx))
			testutil.Is(t, testutil.Err(orphan.Await(r.Ctx)), eventbus.ErrGone)
			<-m.Context().Done()

			unanswered := double.RequestAsync(r.Ctx, 2)
			testutil.OK(t, serving.Undeploy(r.Ctx))
			err := testutil.Err(unanswered.Await(r.Ctx))
			testutil.Is(t, err, eventbus.ErrGone)
			testutil.Equal(t, delivered(err), true)
		})
	})
}

func TestTimeoutsDeadlinesAndCancellation(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		kept := keep(r.NewContext())
		for want, ask := range map[time.Duration]func() error{
			30 * time.Second: func() error { return testutil.Err(double.Request(r.Ctx, 1)) },
			time.Hour:        func() error { return testutil.Err(double.Request(r.Ctx, 1, eventbus.Timeout(time.Hour))) },
			time.Second:      func() error { return testutil.Err(double.Request(testutil.Within(t, r.Ctx, time.Second), 1)) },
			2 * time.Second: func() error {
				return testutil.Err(double.RequestAsync(testutil.Within(t, r.Ctx, 2*time.Second), 1).Await(r.Ctx))
			},
		} {
			testutil.Takes(t, want, func() { r.In(r.Ctx, func() { testutil.Is(t, ask(), eventbus.ErrTimeout) }) })
			m := <-kept
			deadline, _ := m.Context().Deadline()
			testutil.Equal(t, time.Until(deadline), 0)
			testutil.Is(t, m.Context().Err(), context.DeadlineExceeded)
			m.Reply(2)
		}
		testutil.Equal(t, r.Dead.Len(), 4)
		testutil.Equal(t, r.Dead.All()[0].Reply, true)

		asking, cancel := context.WithCancel(r.Ctx)
		reply := double.RequestAsync(asking, 1)
		done := (<-kept).Context().Done()
		cancel()
		testutil.Takes(t, 0, func() { <-done })
		testutil.Is(t, testutil.Err(reply.Await(r.Ctx)), context.Canceled)
	})
}

func TestOnlyTheFirstAnswerCounts(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		kept, reply := keep(r.Ctx), double.RequestAsync(r.Ctx, 1)
		m := <-kept
		synctest.Wait()
		testutil.OK(t, m.Context().Err())
		m.Reply(2)
		m.Reply(3)
		m.Fail(io.EOF)
		testutil.Equal(t, testutil.Must(reply.Await(r.Ctx)), 2)
		testutil.Is(t, m.Context().Err(), context.Canceled)

		testutil.OK(t, double.Send(r.Ctx, 1))
		m = <-kept
		m.Reply(2)
		testutil.Equal(t, m.IsRequest(), false)
		testutil.Is(t, testutil.Err(m.Converse(2)), eventbus.ErrNoHandlers)
		testutil.Equal(t, fmt.Sprint(r.Dead.Len(), r.Log()), "0")
	})
}

func TestReplyAgainstTimeout(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Must(double.Consume(r.NewContext(), func(m message) {
			time.AfterFunc(time.Millisecond, func() { m.Reply(2 * m.Body()) })
		}))
		timedOut := 0
		r.In(r.Ctx, func() {
			for i := range 3000 {
				if reply, err := double.Request(r.Ctx, i, eventbus.Timeout(time.Millisecond)); err == nil {
					testutil.Equal(t, reply, 2*i)
				} else {
					testutil.Is(t, err, eventbus.ErrTimeout)
					timedOut++
				}
			}
		})
		synctest.Wait()
		testutil.Equal(t, r.Dead.Len(), timedOut)
	})
}

func TestAConversationGoesBackAndForth(t *testing.T) {
	haggle := eventbus.NewAddress[int, string]("haggle")
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var ends testutil.List[error]
		testutil.Must(haggle.Consume(r.NewContext(), func(m eventbus.Message[int, string]) {
			for m.Body() < 3 {
				var err error
				if m, err = m.Converse("more", eventbus.Header("after", strconv.Itoa(m.Body())), eventbus.Timeout(time.Second)); err != nil {
					ends.Add(err)
					return
				}
			}
			m.Reply("deal")
		}))
		answer := testutil.Must(haggle.Converse(r.Ctx, 0))
		offers := 1
		for ; answer.IsRequest(); offers++ {
			testutil.Equal(t, answer.Header("after"), strconv.Itoa(offers-1))
			answer = testutil.Must(answer.Converse(offers))
		}
		testutil.Equal(t, fmt.Sprint(answer.Body(), offers), "deal4")

		testutil.Equal(t, testutil.Must(haggle.Request(r.Ctx, 0)), "more")
		synctest.Wait()
		testutil.Must(haggle.Converse(r.Ctx, 0)).Fail(io.EOF)
		testutil.Must(haggle.Converse(r.Ctx, 0))
		time.Sleep(time.Minute)
		for i, want := range []error{eventbus.ErrNoHandlers, io.EOF, eventbus.ErrTimeout} {
			testutil.Is(t, ends.All()[i], want)
		}
	})
}

func TestInterceptorsSeeChangeAndStopMessages(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var seen testutil.List[string]
		bus, denied := eventbus.From(r.Ctx), errors.New("denied")
		trace := func(side string, refuses int) eventbus.Interceptor {
			return func(ctx context.Context, d *eventbus.Delivery) error {
				seen.Add(fmt.Sprint(side, " ", d.Way(), " ", d.Body()))
				d.SetHeader("via", d.Header("via")+side)
				switch d.Body() {
				case refuses:
					return denied
				case -refuses:
					panic("boom")
				}
				return vertigo.Sleep(ctx, time.Millisecond)
			}
		}
		removeOut, removeIn := bus.InterceptOutbound(trace("out", 10)), bus.InterceptInbound(trace("in", 20))
		testutil.Must(double.Consume(r.NewContext(), func(m message) {
			m.Reply(2*m.Body(), eventbus.Header("request-via", m.Header("via")))
		}))

		reply := testutil.Must(double.Converse(r.Ctx, 1))
		testutil.Equal(t, reply.Header("request-via")+" "+reply.Header("via"), "outin outin")
		testutil.Equal(t, testutil.Must(double.RequestAsync(r.Ctx, 3).Await(r.Ctx)), 6)
		testutil.Are(t, seen.All()[:4], "out request 1", "in request 1", "out reply 2", "in reply 2")
		testutil.Equal(t, seen.Len(), 8)

		testutil.Is(t, double.Send(r.Ctx, 10), denied)
		testutil.Is(t, testutil.Err(double.Request(r.Ctx, 20)), denied)
		testutil.Is(t, testutil.Err(double.Request(r.Ctx, 5)), denied) // its reply is 10
		testutil.Says(t, double.Publish(r.Ctx, -10), "boom")
		testutil.Says(t, testutil.Err(double.Request(r.Ctx, -20)), "boom")
		testutil.OK(t, double.Send(r.Ctx, 20))
		time.Sleep(time.Second)
		testutil.Are(t, deadBodies(r), 20)
		testutil.Equal(t, r.Panics.Len(), 2)

		removeOut()
		removeIn()
		testutil.Equal(t, testutil.Must(double.Request(r.Ctx, 10)), 20)
	})
}

func TestAKeptContextOrMessageNeverLeadsToALaterRequest(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		handled, consumed := eventbus.NewAddress[int, int]("handled"), eventbus.NewAddress[int, int]("consumed")
		var contexts []context.Context
		var messages []eventbus.Message[int, int]
		testutil.Must(handled.Handle(r.Ctx, func(ctx context.Context, n int) (int, error) {
			for i, old := range contexts {
				testutil.Is(t, old.Err(), context.Canceled)
				messages[i].Reply(-1)
			}
			contexts = append(contexts, ctx)
			return n, ctx.Err()
		}))
		testutil.Must(consumed.Consume(r.Ctx, func(m eventbus.Message[int, int]) {
			messages = append(messages, m)
			m.Reply(m.Body())
		}))
		for n := range 50 {
			testutil.Equal(t, testutil.Must(handled.Request(r.Ctx, n)), n)
			testutil.Equal(t, testutil.Must(consumed.Request(r.Ctx, n)), n)
		}
	})
}

// A timeout says that a handler may yet see the message, so one that overtakes a refusal must leave a dead letter.
func TestARequestThatTimesOutWhileItIsRefusedIsADeadLetter(t *testing.T) {
	r := testutil.New(t) // in real time, because virtual time stands still during a send
	defer func() { testutil.OK(t, r.Close(context.Background())) }()
	for range 1000 { // passing over them all takes long enough for a timer to fire
		testutil.Must(double.Consume(r.Ctx, func(message) {}, eventbus.Capacity(1))).Pause()
		testutil.OK(t, double.Send(r.Ctx, 0))
	}
	timedOut := 0
	for try := 0; try < 5000 && timedOut < 5; try++ {
		if err := testutil.Err(double.Request(r.Ctx, 1, eventbus.Timeout(1))); delivered(err) {
			testutil.Is(t, err, eventbus.ErrTimeout)
			timedOut++
		} else {
			testutil.Is(t, err, eventbus.ErrFull)
		}
	}
	testutil.Equal(t, r.Dead.Len(), timedOut)
}
