package scheduler_test

import (
	"context"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

func TestPlacementFollowsTheOptions(t *testing.T) {
	one, balanced, pinned := vertigo.WithEventLoops(2), vertigo.WithPlacement(scheduler.Balanced), vertigo.WithPlacement(scheduler.Pinned)
	for name, c := range map[string]struct {
		opts   []vertigo.Option
		pinned bool
	}{
		"default":        {nil, false},
		"pinned":         {[]vertigo.Option{pinned}, true},
		"loops alone":    {[]vertigo.Option{one}, true},
		"balanced first": {[]vertigo.Option{balanced, one}, false},
		"balanced last":  {[]vertigo.Option{one, balanced}, false},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
				first, sharesALoop := r.NewContext(), false
				for range 2 * runtime.GOMAXPROCS(0) {
					sharesALoop = blockTogether(r, first, r.NewContext()) || sharesALoop
				}
				testutil.Equal(t, sharesALoop, c.pinned)
				x, _ := r.Instance(deploy.LoopGroup("one"))
				y, _ := r.Instance(deploy.LoopGroup("one"))
				testutil.Equal(t, blockTogether(r, x, y), true)
			}, c.opts...)
		})
	}
	testutil.Says(t, testutil.Err(vertigo.New(vertigo.WithPlacement(7))), "Placement(7)")
}

var fourBalancedLoops = []vertigo.Option{vertigo.WithEventLoops(4), vertigo.WithPlacement(scheduler.Balanced)}

func TestOrderAndOneTaskAtATimeHoldWhileInstancesMove(t *testing.T) {
	const instances, rounds = 12, 200
	type note struct{ from, number int }
	topic := func(i int) eventbus.Topic[note] { return eventbus.NewTopic[note](strconv.Itoa(i % instances)) }
	echo := eventbus.NewAddress[int, int]("echo")
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var received [instances][instances]int // unguarded, as is loops
		var loops [instances]map[string]bool
		testutil.Must(echo.Handle(r.NewContext(), func(_ context.Context, n int) (int, error) { return n, nil }))
		var contexts [instances]*vertigo.Context
		r.Deploy(func(ctx *vertigo.Context) error {
			me, _ := ctx.Instance()
			contexts[me], loops[me] = ctx, map[string]bool{}
			return testutil.Err(topic(me).Consume(ctx, func(e eventbus.Event[note]) {
				testutil.Equal(t, e.Body().number, received[me][e.Body().from])
				received[me][e.Body().from]++
			}))
		}, deploy.Instances(instances))
		for me, ctx := range contexts {
			ctx.Spawn(func(context.Context) error {
				for n := range rounds {
					for to := range instances {
						testutil.Is(t, topic(to).Send(ctx, note{me, n}), nil)
					}
					if (n+me)%20 == 0 {
						time.Sleep(5 * time.Millisecond) // so that what it has readied must move
						loops[me][whereIs(ctx)] = true
					}
					testutil.Equal(t, testutil.Must(echo.Request(ctx, n)), n)
				}
				return nil
			})
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		moved := false
		for me := range instances {
			testutil.Are(t, received[me][:], slices.Repeat([]int{rounds}, instances)...)
			moved = moved || len(loops[me]) > 1
		}
		testutil.Equal(t, moved, true)
	}, fourBalancedLoops...)
}

func whereIs(ctx *vertigo.Context) string {
	index, _ := ctx.Instance()
	for _, d := range testutil.Must(inspect.Take(ctx)).Deployments {
		if d.ID == ctx.DeploymentID() {
			return d.Instances[index].Where
		}
	}
	return ""
}

func hogAfterMoving() { time.Sleep(time.Minute) }

// moveInAWait has other block the mover's loop while that waits, and returns the loop. A loop that happens to be
// searching may steal other first, and then it tries again.
func moveInAWait(t *testing.T, mover, other *vertigo.Context) (from string) {
	for range 100 {
		from = whereIs(mover)
		testutil.Is(t, other.Post(func() { time.Sleep(1500 * time.Millisecond) }), nil)
		testutil.Is(t, vertigo.Sleep(mover, time.Second), nil)
		if whereIs(mover) != from {
			break
		}
		testutil.Is(t, vertigo.Sleep(mover, time.Second), nil)
	}
	return from
}

func TestATaskThatMovesInAWaitIsNamedWhereItRuns(t *testing.T) {
	var reports testutil.List[scheduler.Blocked]
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		mover, d := r.Instance(deploy.TaskLimit(100 * time.Millisecond))
		other, _ := r.Instance()
		movedFrom := make(chan string, 1)
		testutil.OK(t, mover.Post(func() {
			movedFrom <- moveInAWait(t, mover, other)
			hogAfterMoving()
		}))
		before := <-movedFrom
		time.Sleep(150 * time.Millisecond)
		synctest.Wait()
		now := whereIs(mover)
		testutil.Equal(t, now != before, true)
		testutil.Equal(t, reports.Len(), 1) // the other has the runtime's limit
		report := reports.All()[0]
		testutil.Are(t, []string{report.Where, report.DeploymentID, report.Limit.String()}, now, d.ID(), "100ms")
		testutil.Has(t, report.Stack, "hogAfterMoving")
		loops := testutil.Must(inspect.Take(r.Ctx)).Loops
		testutil.Equal(t, loops[slices.IndexFunc(loops, func(l inspect.Loop) bool { return l.Name == now })].Running, d.Name())

		var profile strings.Builder
		testutil.OK(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		stacks := strings.Split(profile.String(), "\n\n")
		hog := slices.IndexFunc(stacks, func(stack string) bool { return strings.Contains(stack, "hogAfterMoving") })
		testutil.Has(t, stacks[hog], `"vertigo":"`+now+`"`)
		time.Sleep(time.Minute)
	}, append(fourBalancedLoops, vertigo.WithBlockedHandler(reports.Add))...)
}

func TestATaskLimitCoversAWorkersTasksOnlyAndOutlastsReplace(t *testing.T) {
	var reports testutil.List[scheduler.Blocked]
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance(deploy.Worker(), deploy.TaskLimit(time.Second))
		testutil.Must(future.Blocking(ctx, func(context.Context) (int, error) {
			time.Sleep(10 * time.Second)
			return 0, nil
		}).Await(ctx))
		testutil.Equal(t, reports.Len(), 0)
		testutil.OK(t, deploy.Replace(r.Ctx, d, func() slowStart { return slowStart{} }))
		testutil.Equal(t, reports.Len(), 1)
		testutil.Says(t, testutil.Err(deploy.Verticle(r.Ctx, func() slowStart { return slowStart{} }, deploy.TaskLimit(0))), "positive")
	}, vertigo.WithBlockedHandler(reports.Add))
}

type slowStart struct{}

func (slowStart) Start(*vertigo.Context) error {
	time.Sleep(1500 * time.Millisecond)
	return nil
}

func TestAGroupIsNotHeldUpByABalancedInstanceThatItSendsTo(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		member, _ := r.Instance(deploy.LoopGroup("one"))
		blocker, _ := r.Instance()
		r.In(member, func() { testutil.Is(t, blocker.Post(func() { time.Sleep(time.Second) }), nil) })
		synctest.Wait()
		testutil.Takes(t, 0, func() { r.In(member, func() {}) })
		time.Sleep(time.Second)
	})
}
