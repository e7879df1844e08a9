package inspect_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	jobs = eventbus.NewTopic[string]("jobs")
	echo = eventbus.NewAddress[string, string]("echo")
)

func settled(r *testutil.Runtime) *inspect.Snapshot {
	synctest.Wait()
	return testutil.Must(inspect.Take(r.Ctx))
}

func address(s *inspect.Snapshot, name string) inspect.Address {
	return s.Addresses[slices.IndexFunc(s.Addresses, func(a inspect.Address) bool { return a.Name == name })]
}

func TestTheTreeSaysWhereEachInstanceRuns(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		parent := r.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(deploy.Func(ctx, func(*vertigo.Context) error { return nil }, deploy.Worker(), deploy.Pool("db", 3)))
		}, deploy.Instances(2))
		s := settled(r)
		testutil.Equal(t, len(s.Deployments), 1)
		top := s.Deployments[0]
		testutil.Equal(t, top.ID, parent.ID())
		testutil.Are(t, top.Instances, inspect.Instance{Kind: "event loop", Where: "loop-1", Stage: "running"},
			inspect.Instance{Index: 1, Kind: "event loop", Where: "loop-0", Stage: "running"})
		testutil.Equal(t, len(top.Children), 2)
		testutil.Are(t, top.Children[0].Instances, inspect.Instance{Kind: "worker", Where: "pool-db", Stage: "running"})
		testutil.Equal(t, s.Loops[1].Instances, 1)
		testutil.Equal(t, s.Pools[2].Size, 3)
	}, vertigo.WithEventLoops(2))
}

func TestQueuedAndSuspendedTasksAreCounted(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		testutil.Must(jobs.Consume(ctx, func(eventbus.Event[string]) { testutil.Is(t, vertigo.Sleep(ctx, time.Second), nil) }, eventbus.MaxInFlight(2)))
		for range 5 {
			testutil.OK(t, jobs.Send(r.Ctx, "a"))
		}
		testutil.OK(t, ctx.Post(func() { testutil.Is(t, vertigo.Sleep(ctx, time.Second), nil) }))
		counts := func() []int {
			in := settled(r).Deployments[0].Instances[0]
			return []int{in.Queued, in.Suspended, int(in.Finished)}
		}
		testutil.Are(t, counts(), 3, 3, 0)
		time.Sleep(time.Minute)
		testutil.Are(t, counts(), 0, 0, 5)
	})
}

func TestAnAddressAccountsForEveryMessageEvenAfterItsConsumer(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		consumer := testutil.Must(jobs.Consume(r.Ctx, func(eventbus.Event[string]) {}, eventbus.Capacity(2)))
		testutil.OK(t, jobs.Send(r.Ctx, "handled"))
		synctest.Wait()
		consumer.Pause()
		testutil.OK(t, errors.Join(jobs.Send(r.Ctx, "secret"), jobs.Publish(r.Ctx, "secret")))
		testutil.Is(t, jobs.Send(r.Ctx, "secret"), eventbus.ErrFull)
		testutil.Is(t, jobs.Publish(r.Ctx, "secret"), eventbus.ErrFull)
		testutil.Equal(t, address(settled(r), "jobs"), inspect.Address{Name: "jobs", Consumers: 1, Backlog: 2, Sent: 3, Handled: 1, Refused: 1, DeadLetters: 1})

		testutil.OK(t, consumer.Close())
		testutil.Is(t, testutil.Err(echo.Request(r.Ctx, "secret")), eventbus.ErrNoHandlers)
		s := settled(r)
		testutil.Are(t, s.Addresses, inspect.Address{Name: "echo", Refused: 1}, inspect.Address{Name: "jobs", Sent: 3, Handled: 1, Refused: 1, DeadLetters: 3})
		testutil.Equal(t, len(s.DeadLetters), 2)
		testutil.Equal(t, s.DeadLetters[0].Count, 2)
		testutil.Has(t, s.DeadLetters[0].Where+s.DeadLetters[0].Text, "jobs", "closed")
		testutil.Equal(t, strings.Contains(string(testutil.Must(json.Marshal(s))), "secret"), false)

		testutil.Must(jobs.Consume(r.Ctx, func(eventbus.Event[string]) {}))
		testutil.Equal(t, address(settled(r), "jobs").Sent, 3)
	})
}

type slow struct{}

func (slow) Start(ctx *vertigo.Context) error {
	return testutil.Err(jobs.Consume(ctx, func(e eventbus.Event[string]) {
		if e.Body() == "panic" {
			panic("as asked")
		}
		_ = vertigo.Sleep(ctx, time.Second) // it is only a delay
	}, eventbus.MaxInFlight(1)))
}

func TestABacklogStaysInViewThroughARestartAndAReplace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		construct := func() slow { return slow{} }
		d := testutil.Must(deploy.Verticle(r.Ctx, construct, deploy.Supervise(actor.Restart(3, time.Minute))))
		testutil.OK(t, errors.Join(jobs.Send(r.Ctx, "panic"), jobs.Send(r.Ctx, "a"), jobs.Send(r.Ctx, "b")))
		s := settled(r)
		testutil.Equal(t, s.Deployments[0].Instances[0].Stage, "restarting")
		testutil.Equal(t, s.Deployments[0].Instances[0].Queued, 2)
		testutil.Has(t, s.Panics[0].Verticle+s.Panics[0].Text, "slow", "as asked", "snapshot_test.go")

		time.Sleep(20 * time.Millisecond)
		go func() { testutil.Is(t, deploy.Replace(r.Ctx, d, construct), nil) }()
		s = settled(r)
		testutil.Equal(t, len(s.Deployments), 2)
		testutil.Equal(t, s.Deployments[0].Instances[0].Stage, "draining")
		testutil.Equal(t, s.Deployments[0].Instances[0].Restarts, 1)
		testutil.Equal(t, address(s, "jobs"), inspect.Address{Name: "jobs", Consumers: 1, Backlog: 2, Sent: 3, Handled: 1, DeadLetters: 1})
		time.Sleep(time.Minute)
		testutil.Equal(t, address(settled(r), "jobs"), inspect.Address{Name: "jobs", Consumers: 1, Sent: 3, Handled: 3, DeadLetters: 1})
	})
}

func TestAddressesThatAreNoLongerUsedAreSummedUp(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for i := range 3000 {
			testutil.Is(t, eventbus.NewTopic[int](fmt.Sprint("gone.", i)).Send(r.Ctx, i), eventbus.ErrNoHandlers)
		}
		s := settled(r)
		testutil.Equal(t, len(s.Addresses), 1025)
		testutil.Equal(t, address(s, "").Refused, 3000-1024)
		testutil.Equal(t, address(s, "gone.2999").Refused, 1)
	})
}

func TestAStuckTaskIsShownWithItsStackUntilItEnds(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		settled(r)
		testutil.OK(t, errors.Join(ctx.Post(func() { time.Sleep(10100 * time.Millisecond) }), ctx.Post(func() {})))
		time.Sleep(7 * time.Second)
		s := settled(r)
		testutil.Equal(t, len(s.Stuck), 1)
		testutil.Has(t, s.Stuck[0].DeploymentID+s.Stuck[0].Where+s.Stuck[0].Text, d.ID(), "loop-0", "time.Sleep", "snapshot_test.go")
		testutil.Equal(t, s.Stuck[0].For, 6500*time.Millisecond)
		testutil.Equal(t, s.Loops[0], inspect.Loop{Name: "loop-0", Instances: 1, Queued: 1, Busy: 7 * time.Second, Running: d.Name()})

		time.Sleep(time.Minute)
		s = settled(r)
		testutil.Equal(t, len(s.Stuck), 0)
		testutil.Equal(t, s.Loops[0].Busy, 10100*time.Millisecond)
		testutil.Equal(t, s.Blocked[0].For, 10*time.Second)
	}, vertigo.WithEventLoops(1))
}

func TestAContextWithNoRuntimeIsRefused(t *testing.T) {
	testutil.Is(t, testutil.Err(inspect.Take(context.Background())), vertigo.ErrUnbound)
	testutil.Is(t, testutil.Err(inspect.Handler(context.Background())), vertigo.ErrUnbound)
	testutil.Is(t, testutil.Err(inspect.Listen(context.Background(), ":0")), vertigo.ErrUnbound)
}

func TestAnAddressThatIsStillInUseKeepsItsCounts(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		consumer := testutil.Must(jobs.Consume(r.Ctx, func(eventbus.Event[string]) { testutil.Is(t, vertigo.Sleep(r.Ctx, time.Second), nil) }))
		testutil.OK(t, jobs.Send(r.Ctx, "suspended"))
		synctest.Wait()
		consumer.Pause()
		testutil.OK(t, jobs.Send(r.Ctx, "discarded"))
		synctest.Wait()
		go func() { testutil.Is(t, consumer.Close(), nil) }()
		synctest.Wait()
		for i := range 3000 {
			testutil.Is(t, eventbus.NewTopic[int](fmt.Sprint("gone.", i)).Send(r.Ctx, i), eventbus.ErrNoHandlers)
			testutil.Is(t, echo.Send(r.Ctx, "again"), eventbus.ErrNoHandlers)
		}
		s := settled(r)
		testutil.Equal(t, address(s, "echo").Refused, 3000)
		testutil.Equal(t, address(s, "jobs"), inspect.Address{Name: "jobs", Backlog: 1, Sent: 2, DeadLetters: 1})
		testutil.Equal(t, address(s, "").Handled, 0)
		time.Sleep(time.Minute)
	})
}
