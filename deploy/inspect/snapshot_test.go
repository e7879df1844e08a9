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
	"github.com/vertigo/vertigo/internal/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	jobs = eventbus.NewTopic[string]("jobs")
	echo = eventbus.NewAddress[string, string]("echo")
)

func settled(r *rig.Rig) *inspect.Snapshot {
	synctest.Wait()
	return rig.Must(inspect.Take(r.Ctx))
}

func address(s *inspect.Snapshot, name string) inspect.Address {
	return s.Addresses[slices.IndexFunc(s.Addresses, func(a inspect.Address) bool { return a.Name == name })]
}

func TestTheTreeSaysWhereEachInstanceRuns(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		parent := r.Deploy(func(ctx *vertigo.Context) error {
			return rig.Err(deploy.Func(ctx, func(*vertigo.Context) error { return nil }, deploy.Worker(), deploy.Pool("db", 3)))
		}, deploy.Instances(2))
		s := settled(r)
		rig.Equal(t, len(s.Deployments), 1)
		top := s.Deployments[0]
		rig.Equal(t, top.ID, parent.ID())
		rig.Are(t, top.Instances, inspect.Instance{Kind: "event loop", Where: "loop-1", Stage: "running"},
			inspect.Instance{Index: 1, Kind: "event loop", Where: "loop-0", Stage: "running"})
		rig.Equal(t, len(top.Children), 2)
		rig.Are(t, top.Children[0].Instances, inspect.Instance{Kind: "worker", Where: "pool-db", Stage: "running"})
		rig.Equal(t, s.Loops[1].Instances, 1)
		rig.Equal(t, s.Pools[2].Size, 3)
	}, vertigo.WithEventLoops(2))
}

func TestQueuedAndSuspendedTasksAreCounted(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		rig.Must(jobs.Consume(ctx, func(eventbus.Event[string]) { rig.Is(t, vertigo.Sleep(ctx, time.Second), nil) }, eventbus.MaxInFlight(2)))
		for range 5 {
			rig.OK(t, jobs.Send(r.Ctx, "a"))
		}
		rig.OK(t, ctx.Post(func() { rig.Is(t, vertigo.Sleep(ctx, time.Second), nil) }))
		counts := func() []int {
			in := settled(r).Deployments[0].Instances[0]
			return []int{in.Queued, in.Suspended, int(in.Finished)}
		}
		rig.Are(t, counts(), 3, 3, 0)
		time.Sleep(time.Minute)
		rig.Are(t, counts(), 0, 0, 5)
	})
}

func TestAnAddressAccountsForEveryMessageEvenAfterItsConsumer(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		consumer := rig.Must(jobs.Consume(r.Ctx, func(eventbus.Event[string]) {}, eventbus.Capacity(2)))
		rig.OK(t, jobs.Send(r.Ctx, "handled"))
		synctest.Wait()
		consumer.Pause()
		rig.OK(t, errors.Join(jobs.Send(r.Ctx, "secret"), jobs.Publish(r.Ctx, "secret")))
		rig.Is(t, jobs.Send(r.Ctx, "secret"), eventbus.ErrFull)
		rig.Is(t, jobs.Publish(r.Ctx, "secret"), eventbus.ErrFull)
		rig.Equal(t, address(settled(r), "jobs"), inspect.Address{Name: "jobs", Consumers: 1, Backlog: 2, Sent: 3, Handled: 1, Refused: 1, DeadLetters: 1})

		rig.OK(t, consumer.Close())
		rig.Is(t, rig.Err(echo.Request(r.Ctx, "secret")), eventbus.ErrNoHandlers)
		s := settled(r)
		rig.Are(t, s.Addresses, inspect.Address{Name: "echo", Refused: 1}, inspect.Address{Name: "jobs", Sent: 3, Handled: 1, Refused: 1, DeadLetters: 3})
		rig.Equal(t, len(s.DeadLetters), 2)
		rig.Equal(t, s.DeadLetters[0].Count, 2)
		rig.Has(t, s.DeadLetters[0].Where+s.DeadLetters[0].Text, "jobs", "closed")
		rig.Equal(t, strings.Contains(string(rig.Must(json.Marshal(s))), "secret"), false)

		rig.Must(jobs.Consume(r.Ctx, func(eventbus.Event[string]) {}))
		rig.Equal(t, address(settled(r), "jobs").Sent, 3)
	})
}

type slow struct{}

func (slow) Start(ctx *vertigo.Context) error {
	return rig.Err(jobs.Consume(ctx, func(e eventbus.Event[string]) {
		if e.Body() == "panic" {
			panic("as asked")
		}
		_ = vertigo.Sleep(ctx, time.Second) // it is only a delay
	}, eventbus.MaxInFlight(1)))
}

func TestABacklogStaysInViewThroughARestartAndAReplace(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		construct := func() slow { return slow{} }
		d := rig.Must(deploy.Verticle(r.Ctx, construct, deploy.Supervise(actor.Restart(3, time.Minute))))
		rig.OK(t, errors.Join(jobs.Send(r.Ctx, "panic"), jobs.Send(r.Ctx, "a"), jobs.Send(r.Ctx, "b")))
		s := settled(r)
		rig.Equal(t, s.Deployments[0].Instances[0].Stage, "restarting")
		rig.Equal(t, s.Deployments[0].Instances[0].Queued, 2)
		rig.Has(t, s.Panics[0].Verticle+s.Panics[0].Text, "slow", "as asked", "snapshot_test.go")

		time.Sleep(20 * time.Millisecond)
		go func() { rig.Is(t, deploy.Replace(r.Ctx, d, construct), nil) }()
		s = settled(r)
		rig.Equal(t, len(s.Deployments), 2)
		rig.Equal(t, s.Deployments[0].Instances[0].Stage, "draining")
		rig.Equal(t, s.Deployments[0].Instances[0].Restarts, 1)
		rig.Equal(t, address(s, "jobs"), inspect.Address{Name: "jobs", Consumers: 1, Backlog: 2, Sent: 3, Handled: 1, DeadLetters: 1})
		time.Sleep(time.Minute)
		rig.Equal(t, address(settled(r), "jobs"), inspect.Address{Name: "jobs", Consumers: 1, Sent: 3, Handled: 3, DeadLetters: 1})
	})
}

func TestAddressesThatAreNoLongerUsedAreSummedUp(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		for i := range 3000 {
			rig.Is(t, eventbus.NewTopic[int](fmt.Sprint("gone.", i)).Send(r.Ctx, i), eventbus.ErrNoHandlers)
		}
		s := settled(r)
		rig.Equal(t, len(s.Addresses), 1025)
		rig.Equal(t, address(s, "").Refused, 3000-1024)
		rig.Equal(t, address(s, "gone.2999").Refused, 1)
	})
}

func TestAStuckTaskIsShownWithItsStackUntilItEnds(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, d := r.Instance()
		settled(r)
		rig.OK(t, errors.Join(ctx.Post(func() { time.Sleep(10 * time.Second) }), ctx.Post(func() {})))
		time.Sleep(7 * time.Second)
		s := settled(r)
		rig.Equal(t, len(s.Stuck), 1)
		rig.Has(t, s.Stuck[0].DeploymentID+s.Stuck[0].Where+s.Stuck[0].Text, d.ID(), "loop-0", "time.Sleep", "snapshot_test.go")
		rig.Equal(t, s.Stuck[0].For, 6500*time.Millisecond)
		rig.Equal(t, s.Loops[0], inspect.Loop{Name: "loop-0", Instances: 1, Queued: 1, Busy: 7 * time.Second, Running: d.Name()})

		time.Sleep(time.Minute)
		s = settled(r)
		rig.Equal(t, len(s.Stuck), 0)
		rig.Equal(t, s.Loops[0].Busy, 10*time.Second)
		rig.Equal(t, s.Blocked[0].For, 8*time.Second)
	}, vertigo.WithEventLoops(1))
}

func TestAContextWithNoRuntimeIsRefused(t *testing.T) {
	rig.Is(t, rig.Err(inspect.Take(context.Background())), vertigo.ErrUnbound)
	rig.Is(t, rig.Err(inspect.Handler(context.Background())), vertigo.ErrUnbound)
	rig.Is(t, rig.Err(inspect.Listen(context.Background(), ":0")), vertigo.ErrUnbound)
}

func TestAnAddressThatIsStillInUseKeepsItsCounts(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		consumer := rig.Must(jobs.Consume(r.Ctx, func(eventbus.Event[string]) { rig.Is(t, vertigo.Sleep(r.Ctx, time.Second), nil) }))
		rig.OK(t, jobs.Send(r.Ctx, "suspended"))
		synctest.Wait()
		consumer.Pause()
		rig.OK(t, jobs.Send(r.Ctx, "discarded"))
		synctest.Wait()
		go func() { rig.Is(t, consumer.Close(), nil) }()
		synctest.Wait()
		for i := range 3000 {
			rig.Is(t, eventbus.NewTopic[int](fmt.Sprint("gone.", i)).Send(r.Ctx, i), eventbus.ErrNoHandlers)
			rig.Is(t, echo.Send(r.Ctx, "again"), eventbus.ErrNoHandlers)
		}
		s := settled(r)
		rig.Equal(t, address(s, "echo").Refused, 3000)
		rig.Equal(t, address(s, "jobs"), inspect.Address{Name: "jobs", Backlog: 1, Sent: 2, DeadLetters: 1})
		rig.Equal(t, address(s, "").Handled, 0)
		time.Sleep(time.Minute)
	})
}
