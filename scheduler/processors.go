package scheduler

import "runtime/metrics"

// demand is what the goroutines of the process ask of its processors. Go does not say whether one goroutine blocks or
// computes, but one that blocks is missing from this count.
type demand struct {
	goroutines int // that run or are ready to, but for the caller
	processors int
}

func readDemand() demand {
	samples := []metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/gomaxprocs:threads"},
	}
	metrics.Read(samples)
	return demand{
		goroutines: int(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - 1,
		processors: int(samples[2].Value.Uint64()),
	}
}

func (d demand) leavesOneFree() bool { return d.goroutines < d.processors }
