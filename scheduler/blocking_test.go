package scheduler_test

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

var twoBalancedLoops = []vertigo.Option{vertigo.WithEventLoops(2), vertigo.WithPlacement(scheduler.Balanced)}

func instances(r *testutil.Runtime, count int, opts ...deploy.Option) []*vertigo.Context {
	var all testutil.List[*vertigo.Context]
	r.Deploy(func(ctx *vertigo.Context) error {
		all.Add(ctx)
		return nil
	}, append(opts, deploy.Instances(count))...)
	return all.All()
}

func postToEach(t *testing.T, all []*vertigo.Context, task func()) {
	for _, ctx := range all {
		testutil.OK(t, ctx.Post(task))
	}
}

func countLoops(r *testutil.Runtime) int { return len(testutil.Must(inspect.Take(r.Context())).Loops) }

func TestInstancesThatWaitForEachOtherAllRunAndTheirLoopsEnd(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		all := instances(r, 50)
		sender, _ := r.Instance()
		for _, fromTask := range []bool{false, true, false} {
			barrier, release := new(sync.WaitGroup), make(chan struct{})
			barrier.Add(len(all))
			post := func() {
				postToEach(t, all, func() {
					barrier.Done()
					<-release
				})
			}
			if fromTask {
				r.In(sender, post)
			} else {
				post()
			}
			barrier.Wait()
			testutil.Equal(t, countLoops(r), len(all))
			close(release)
			time.Sleep(time.Minute)
			snapshot := testutil.Must(inspect.Take(r.Context()))
			testutil.Equal(t, len(snapshot.Loops), 2)
			testutil.Equal(t, snapshot.Loops[0].Instances+snapshot.Loops[1].Instances, len(all)+1)
		}
	}, twoBalancedLoops...)
}

func TestABystanderIsNotHeldUpAndTheBlockersAreReported(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		blockers := instances(r, 64)
		bystander, _ := r.Instance()
		began := time.Now()
		postToEach(t, blockers, func() { time.Sleep(time.Minute) })
		r.In(bystander, func() {})
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("the bystander waited for %v", waited)
		}
		time.Sleep(10 * time.Second)
		testutil.Equal(t, len(testutil.Must(inspect.Take(r.Context())).Stuck), len(blockers))
		testutil.Has(t, r.Log(), "a task is blocking its goroutine", "more tasks are blocking their goroutines")
		time.Sleep(time.Minute)
	}, twoBalancedLoops...)
}

func TestNoLoopIsAddedForPinnedInstancesOrAGroup(t *testing.T) {
	oneAtATime := func(t *testing.T, r *testutil.Runtime, opts ...deploy.Option) {
		all := instances(r, 10, opts...)
		var unfinished sync.WaitGroup
		unfinished.Add(len(all))
		testutil.Takes(t, 10*time.Second, func() {
			postToEach(t, all, func() {
				time.Sleep(time.Second)
				unfinished.Done()
			})
			unfinished.Wait()
		})
	}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { oneAtATime(t, r) }, vertigo.WithEventLoops(1))
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { oneAtATime(t, r, deploy.LoopGroup("group")) })
}

func TestTasksBeyondTheCeilingWaitAndThatIsLoggedOnce(t *testing.T) {
	r := testutil.New(t, append(twoBalancedLoops, vertigo.WithoutWatchdog())...)
	defer func() { testutil.OK(t, r.Close(t.Context())) }()
	all := instances(r, 20_000)
	release := make(chan struct{})
	var unfinished sync.WaitGroup
	unfinished.Add(len(all))
	postToEach(t, all, func() {
		<-release
		unfinished.Done()
	})
	r.AwaitLog("no more event loops are added")
	testutil.Equal(t, countLoops(r), 8192)
	close(release)
	unfinished.Wait()
	testutil.Equal(t, strings.Count(r.Log(), "no more event loops are added"), 1)
}

func TestTasksThatComputeDoNotEachGetALoop(t *testing.T) {
	r := testutil.New(t, twoBalancedLoops...)
	defer func() { testutil.OK(t, r.Close(t.Context())) }()
	useful := 2 * runtime.GOMAXPROCS(0)
	all := instances(r, useful+100)
	var stop atomic.Bool
	defer stop.Store(true)
	postToEach(t, all, func() {
		for !stop.Load() {
		}
	})
	time.Sleep(200 * time.Millisecond) // for any number of checks; a slow machine only makes fewer
	if loops := countLoops(r); loops > useful+20 {
		t.Errorf("there are %d loops for %d processors", loops, useful/2)
	}
}
