package scheduler

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The sleeps are whole periods of the monitor, or whole lives of an idle loop, so tasks arrive at the very instants at
// which loops are added and end.
func TestNoTaskIsLostAsLoopsAreAddedAndEnd(t *testing.T) {
	pauses := []time.Duration{0, 0, monitorPeriod, 2 * monitorPeriod, crowdPeriod, minPatience, idleLife - monitorPeriod, idleLife}
	everAdded := 0
	for seed := range uint64(300) {
		withTinyLoops(t, 1+int(seed%2), func(t *testing.T, s *loops) {
			s.reinforcer.demand = func() demand { return demand{goroutines: int(seed / 2 % 2), processors: 1} }
			if seed%3 == 0 {
				s.reinforcer.yield = func() { time.Sleep(2 * crowdedWait) }
			}
			var counters []*counter
			for range 6 {
				counters = append(counters, newCounter(&s.all[0].dealt))
			}
			var unfinished sync.WaitGroup // the bubble fails if it can never end
			var send func(seed uint64, depth int, inline bool)
			send = func(seed uint64, depth int, inline bool) {
				random := rand.New(rand.NewPCG(seed, 0))
				c := counters[random.IntN(len(counters))]
				task := func() {
					defer unfinished.Done()
					for range random.IntN(depth + 1) {
						send(random.Uint64(), depth-1, false)
					}
					time.Sleep(pauses[random.IntN(len(pauses)-2)])
					c.runs++
					runtime.Gosched()
				}
				unfinished.Add(1)
				if inline {
					c.port.SendAndRun(task, nil)
				} else {
					c.port.Send(task, nil)
				}
			}
			for sender := range uint64(3) {
				unfinished.Go(func() {
					random := rand.New(rand.NewPCG(seed, sender))
					for n := range uint64(6) {
						send(random.Uint64(), 3, sender == 1)
						if seed%5 == 0 && sender == 2 && n == seed/5%6 {
							s.close()
						}
						time.Sleep(pauses[random.IntN(len(pauses))])
					}
				})
			}
			unfinished.Wait()
			time.Sleep(2 * idleLife)
			synctest.Wait()
			if s.added.len() != 0 || s.idle.searching.Load() != 0 || !s.idle.added.Empty() {
				t.Fatalf("seed %d: %d added loops are left, and %d loops search", seed, s.added.len(), s.idle.searching.Load())
			}
			everAdded += s.added.made
		})
	}
	if everAdded < 300 {
		t.Errorf("only %d loops were added", everAdded)
	}
}

func TestBlockedTasksGetLoopsWhileOtherGoroutinesHaveEveryProcessor(t *testing.T) {
	withTinyLoops(t, 2, func(t *testing.T, s *loops) {
		s.reinforcer.demand = func() demand { return demand{goroutines: 100, processors: 2} }
		began, all := time.Now(), new(sync.WaitGroup)
		all.Add(50)
		for range 50 {
			newCounter(&s.all[0].dealt).port.Send(func() {
				all.Done()
				all.Wait()
			}, nil)
		}
		all.Wait()
		if took := time.Since(began); took > minPatience+5*monitorPeriod {
			t.Errorf("the last task began after %v", took)
		}
	})
}

// A sleep stands for computing here, and counts as demand.
func TestTrialsDoNotPileUpLoopsForTasksThatCompute(t *testing.T) {
	withTinyLoops(t, 4, func(t *testing.T, s *loops) {
		var computing atomic.Int32
		s.reinforcer.demand = func() demand {
			if s.reinforcer.chaining.Load() {
				time.Sleep(time.Microsecond) // until the last link's task has begun
			}
			return demand{goroutines: int(computing.Load()), processors: 2}
		}
		s.reinforcer.yield = func() { time.Sleep(2 * crowdedWait) }
		var unfinished sync.WaitGroup
		var crowded atomic.Bool
		for range 1000 {
			unfinished.Add(1)
			newCounter(&s.all[0].dealt).port.Send(func() {
				defer unfinished.Done()
				if computing.Add(1) > 4+3 {
					crowded.Store(true)
				}
				time.Sleep(200 * time.Millisecond)
				computing.Add(-1)
			}, nil)
		}
		unfinished.Wait()
		if crowded.Load() || s.added.made > 40 {
			t.Errorf("%d loops were added; too many at once: %v", s.added.made, crowded.Load())
		}
	})
}

func TestLoopsThatWereAddedForABurstEndOnceTheirTasksOnlyCompute(t *testing.T) {
	withTinyLoops(t, 2, func(t *testing.T, s *loops) {
		var computing, stop atomic.Bool
		s.reinforcer.demand = func() demand {
			if computing.Load() {
				return demand{goroutines: 2 + s.added.len(), processors: 1}
			}
			return demand{processors: 1}
		}
		s.reinforcer.yield = func() {
			if computing.Load() {
				time.Sleep(2 * crowdedWait)
			}
		}
		for range 100 {
			c := newCounter(&s.all[0].dealt)
			var task func()
			task = func() {
				time.Sleep(time.Millisecond)
				if !stop.Load() {
					c.port.Send(task, nil)
				}
			}
			c.port.Send(task, nil)
		}
		time.Sleep(200 * time.Millisecond)
		during := s.added.len()
		computing.Store(true)
		time.Sleep(200 * time.Millisecond)
		if during != 98 || s.added.len() > shortChain {
			t.Errorf("%d loops were added, and %d are left", during, s.added.len())
		}
		stop.Store(true)
		time.Sleep(time.Second)
	})
}
