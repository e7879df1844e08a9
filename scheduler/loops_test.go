package scheduler

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// counter is a mailbox whose tasks touch its state with no lock, so the race detector sees any overlap.
type counter struct {
	executor.Host // its tasks neither panic nor wait with a context
	owner         executor.Owner
	port          executor.Port
	runs          int
}

func newCounter(place executor.Scheduler) *counter {
	c := new(counter)
	c.owner.Init(context.Background(), c, executor.NewMailbox(place))
	c.port.Open(&c.owner, executor.Funcs{}, 0)
	return c
}

// withTinyLoops runs test on loops whose ready queues have two slots. The bubble fails if a goroutine outlives them.
func withTinyLoops(t *testing.T, count int, test func(*testing.T, *loops)) {
	synctest.Test(t, func(t *testing.T) {
		settings := core.Settings{Loops: 1, NoWatchdog: true}
		s := newLoops(core.NewRuntime(settings, func(*core.Context) context.Context { return t.Context() }), 0, count, 2, true)
		defer s.close()
		test(t, s)
	})
}

// No time passes here, so the monitor cannot make up for a lost wake-up.
func TestNoTaskIsLostAsLoopsStealParkLendAndClose(t *testing.T) {
	for seed := range uint64(1500) {
		withTinyLoops(t, 1+int(seed%3), func(t *testing.T, s *loops) {
			counters := []*counter{newCounter((*pinnedTo)(s.all[0])), newCounter((*pinnedTo)(s.all[len(s.all)-1]))}
			for range 5 {
				counters = append(counters, newCounter(&s.all[0].dealt))
			}
			var sent, finished atomic.Int64
			var send func(seed uint64, depth int, inline bool)
			send = func(seed uint64, depth int, inline bool) {
				random := rand.New(rand.NewPCG(seed, 0))
				c := counters[random.IntN(len(counters))]
				task := func() {
					for range random.IntN(depth + 1) {
						send(random.Uint64(), depth-1, false)
					}
					if random.IntN(4) == 0 {
						var woken executor.Signal
						counters[random.IntN(len(counters))].port.Send(woken.Fire, nil)
						woken.WaitRegardless()
					}
					c.runs++
					if random.IntN(4) == 0 {
						runtime.Gosched()
					}
					finished.Add(1)
				}
				sent.Add(1)
				if inline {
					c.port.SendAndRun(task, nil)
				} else {
					c.port.Send(task, nil)
				}
			}
			for sender := range uint64(3) {
				go func() {
					for n := range uint64(4) {
						send(seed<<8|sender<<4|n, 4, sender == 1)
						if seed%4 == 0 && sender == 2 && n == seed/4%4 {
							s.close()
						}
						runtime.Gosched()
					}
				}()
			}
			synctest.Wait()
			if sent.Load() != finished.Load() || s.idle.searching.Load() != 0 {
				t.Fatalf("seed %d: %d of %d tasks ran, and %d loops search", seed, finished.Load(), sent.Load(), s.idle.searching.Load())
			}
		})
	}
}

func TestOutsideWorkWakesEveryLoopThatItNeeds(t *testing.T) {
	for range 500 {
		withTinyLoops(t, 3, func(t *testing.T, s *loops) {
			var begun atomic.Int32
			release := make(chan struct{})
			for range 3 {
				go newCounter(&s.all[0].dealt).port.Send(func() {
					begun.Add(1)
					<-release
				}, nil)
			}
			synctest.Wait()
			if begun.Load() != 3 {
				t.Errorf("%d of three blocking tasks began on three loops", begun.Load())
			}
			close(release)
		})
	}
}

func TestTheMonitorStopsWhenTheQueuesAreAtRestAndStartsAgain(t *testing.T) {
	withTinyLoops(t, 2, func(t *testing.T, s *loops) {
		blocked, neighbour := newCounter(&s.all[0].dealt), newCounter(&s.all[0].dealt)
		for range 3 {
			began, waited := time.Now(), make(chan time.Duration, 1)
			blocked.port.Send(func() {
				neighbour.port.Send(func() { waited <- time.Since(began) }, nil)
				time.Sleep(time.Hour)
			}, nil)
			if took := <-waited; took > 2*monitorPeriod {
				t.Errorf("the neighbour waited for %v", took)
			}
			time.Sleep(time.Minute)
			if s.monitor.running.Load() {
				t.Error("the monitor runs with nothing queued")
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestALoopWhoseQueueIsAlwaysFullStillTakesOutsideWork(t *testing.T) {
	withTinyLoops(t, 1, func(t *testing.T, s *loops) {
		const patience = 10_000
		hops, seenAt := 0, 0
		var hop func()
		hop = func() {
			hops++
			if hops == 10 {
				sent := make(chan struct{})
				go func() {
					defer close(sent)
					newCounter(&s.all[0].dealt).port.Send(func() { seenAt = hops }, nil)
				}()
				<-sent
			}
			if hops < patience {
				newCounter(&s.all[0].dealt).port.Send(hop, nil)
			}
		}
		newCounter(&s.all[0].dealt).port.Send(func() { hop(); hop() }, nil)
		synctest.Wait()
		if seenAt == 0 || seenAt > 20 {
			t.Errorf("a task that was sent at hop 10 ran at hop %d", seenAt)
		}
	})
}
