package main

import (
	"runtime"
	"sync"
	"time"
)

// compute takes about d. It does a fixed amount of work, so that being kept off a processor does not count towards it.
func compute(d time.Duration) { runtime.KeepAlive(churn(int(float64(d) * stepsPerNanosecond()))) }

var stepsPerNanosecond = sync.OnceValue(func() (best float64) {
	const steps = 1_000_000
	for range 10 {
		began := time.Now()
		runtime.KeepAlive(churn(steps))
		best = max(best, steps/float64(time.Since(began)+1))
	}
	return best
})

//go:noinline
func churn(steps int) (x uint64) {
	for range steps {
		x = x*6364136223846793005 + 1
	}
	return x
}

// lap does one pipeline stage's work. At the end of a token's last lap it reports, and returns false.
func lap(t *trial, stage int, b *ball) (goesOn bool) {
	compute(stageWork)
	if stage < pipelineStages-1 {
		return true
	}
	b.hops++
	if b.hops < t.n/pipelineTokens {
		return true
	}
	t.report(b.hops)
	return false
}

// skewed returns the handler of one of skew's actors, each of which is sent half as many messages as the trial counts.
func skewed(t *trial, index int) func(*ball) {
	seen, computes := 0, index == 0 || index == skewActors-1
	return func(*ball) {
		seen++
		if computes {
			compute(skewWork)
		}
		switch {
		case seen < t.n/2:
		case computes:
			t.report(seen)
		default:
			t.report(0)
		}
	}
}

func startSkew(t *trial, send func(actor int, b *ball)) {
	b := &ball{}
	t.begin(skewActors)
	for range t.n / 2 {
		for i := range skewActors {
			send(i, b)
		}
	}
}
