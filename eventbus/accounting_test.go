package eventbus_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// ledger counts the fates of numbered messages.
type ledger struct {
	mu    sync.Mutex
	fates map[int][]string
}

func (l *ledger) note(id int, fate string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fates[id] = append(l.fates[id], fate)
}

func (l *ledger) check(t testutil.TB, sent int) {
	for id := range sent {
		if len(l.fates[id]) != 1 {
			t.Fatalf("message %d was %v, and must be exactly one of handled, refused and dead", id, l.fates[id])
		}
	}
}

func newLedger(r *testutil.Runtime) *ledger {
	l := &ledger{fates: map[int][]string{}}
	eventbus.From(r.Ctx).OnDeadLetter(func(letter eventbus.DeadLetter) {
		if !letter.Reply {
			l.note(letter.Body.(int), "dead")
		}
	})
	return l
}

func (l *ledger) outcome(id int, err error) {
	if err != nil && !delivered(err) {
		l.note(id, "refused")
	}
}

func TestMain(m *testing.M) {
	testutil.SeedProperties()
	goleak.VerifyTestMain(m)
}

func TestSentIsHandledPlusRefusedPlusDead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := testutil.New(t, vertigo.WithEventLoops(2), vertigo.WithWorkers(2))
			l, sent := newLedger(r), 0
			var consumers []*eventbus.Consumer
			var senders sync.WaitGroup
			for range rapid.IntRange(1, 3).Draw(t, "consumers") {
				kind := rapid.SampledFrom([]deploy.Option{deploy.Instances(1), deploy.Worker(), deploy.MultiThreadedWorker()})
				ctx, _ := r.Instance(kind.Draw(t, "kind"))
				opts := []eventbus.ConsumeOption{eventbus.Capacity(rapid.IntRange(1, 4).Draw(t, "capacity"))}
				if limit := rapid.IntRange(0, 2).Draw(t, "limit"); limit > 0 {
					opts = append(opts, eventbus.MaxInFlight(limit))
				}
				consumers = append(consumers, testutil.Must(double.Handle(ctx, func(_ context.Context, id int) (int, error) {
					l.note(id, "handled")
					if id%7 == 0 {
						panic(id)
					} else if id%3 == 0 {
						return 0, vertigo.Sleep(ctx, time.Millisecond)
					}
					return 0, nil
				}, opts...)))
			}
			brief := eventbus.Timeout(2 * time.Millisecond)
			for _, step := range rapid.SliceOfN(rapid.IntRange(0, 20), 1, 120).Draw(t, "steps") {
				id, consumer := sent, consumers[sent%len(consumers)]
				switch {
				case step < 6:
					l.outcome(id, double.Send(r.Ctx, id))
				case step < 10:
					senders.Go(func() { l.outcome(id, double.SendWait(r.Ctx, id, brief)) })
				case step < 14:
					senders.Go(func() { l.outcome(id, testutil.Err(double.Request(r.Ctx, id, brief))) })
				default:
					[]func(){
						consumer.Pause, consumer.Resume, consumer.Resume, synctest.Wait, runtime.Gosched,
						func() { time.Sleep(time.Millisecond) }, func() { testutil.OK(t, consumer.Close()) },
					}[step-14]()
					continue
				}
				sent++
			}
			testutil.OK(t, r.Close(context.Background()))
			senders.Wait()
			l.check(t, sent)
		})
	})
}

func TestCloseAgainstSend(t *testing.T) {
	closers := []func(*testutil.Runtime, *deploy.Deployment, *eventbus.Consumer) error{
		func(_ *testutil.Runtime, _ *deploy.Deployment, c *eventbus.Consumer) error { return c.Close() },
		func(r *testutil.Runtime, d *deploy.Deployment, _ *eventbus.Consumer) error { return d.Undeploy(r.Ctx) },
		func(r *testutil.Runtime, _ *deploy.Deployment, _ *eventbus.Consumer) error {
			return r.Close(context.Background())
		},
	}
	for round := range 60 {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			l, flowing := newLedger(r), make(chan struct{})
			ctx, d := r.Instance()
			consumer := testutil.Must(numbers.Consume(ctx, func(e eventbus.Event[int]) {
				l.note(e.Body(), "handled")
				if e.Body() == 20 {
					close(flowing)
				}
			}, eventbus.Capacity(1+round)))
			var sent atomic.Int64
			var senders sync.WaitGroup
			for range 3 {
				senders.Go(func() {
					for err := error(nil); err == nil; {
						id := int(sent.Add(1) - 1)
						err = numbers.SendWait(r.Ctx, id)
						l.outcome(id, err)
					}
				})
			}
			<-flowing
			testutil.OK(t, closers[round%3](r, d, consumer))
			senders.Wait()
			synctest.Wait()
			l.check(t, int(sent.Load()))
			if round%3 != 0 {
				testutil.Equal(t, r.Dead.Len(), 0) // a drain handles all that was accepted
			}
		})
	}
}
