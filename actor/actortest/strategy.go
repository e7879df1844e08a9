package actortest

import (
	"math/rand/v2"
	"slices"
)

// overdueAfter is for how many steps a ready step may be passed over. No real scheduler starves a context for ever.
const overdueAfter = 500

// strategy chooses steps from a seed.
//
// Most seeds search as probabilistic concurrency testing does: each thread has a random priority, the
// highest runs, and now and then the one chosen drops to the lowest. Races that need only a few such
// switches, which are most, are found quickly however long the test is. The other seeds choose at random.
type strategy struct {
	seed     uint64
	random   *rand.Rand
	uniform  bool
	demotion float64 // the chance of a drop at each real choice
	lowest   float64
}

func newStrategy(seed uint64) strategy {
	s := strategy{seed: seed, random: newRandom(seed, 0)}
	// The seed alone must fix the schedule, so the rate cannot be fitted to the length of earlier runs.
	s.demotion = []float64{0, 0.003, 0.01, 0.03, 0.03, 0.1, 0.1, 0.25}[s.random.IntN(8)]
	s.uniform = s.random.IntN(5) == 0
	return s
}

// newRandom returns one of a seed's streams. Neighbouring seeds are spread apart first.
func newRandom(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed*0x9E3779B97F4A7C15, (stream+1)*0xD1B54A32D192ED03))
}

func (s *strategy) priorityOf(thread uint64) float64 {
	return float64(rand.NewPCG(s.seed*0x9E3779B97F4A7C15, thread*0xA0761D6478BD642F).Uint64())
}

// choose returns the index of the step to take.
func (s *strategy) choose(ready []*step, round uint64) int {
	oldest := slices.IndexFunc(ready, func(st *step) bool { return !st.settles })
	if oldest < 0 || len(ready) == 1 || s.seed == fixedSeed || round-ready[oldest].round > overdueAfter {
		return max(oldest, 0)
	}
	if s.uniform {
		if at := s.random.IntN(len(ready)); !ready[at].settles {
			return at
		}
		return oldest
	}
	s.mayDemote(ready[highest(ready)].thread)
	return highest(ready)
}

// preempts reports whether a running thread should let others in. A goroutine that it has woken in this round may
// or may not have registered its step by now, so the answer must not depend on those.
func (s *strategy) preempts(th *thread, ready []*step, round uint64) bool {
	switch {
	case s.seed == fixedSeed:
		return false
	case s.uniform:
		return s.random.IntN(2) == 0
	}
	return s.mayDemote(th) || slices.ContainsFunc(ready, func(other *step) bool {
		justWoken := other.round == round && other.start == nil
		return !other.settles && !justWoken && other.thread.priority > th.priority
	})
}

// stepsBeforeReboot draws from ranges of many sizes, because the length of the work under way is unknown.
func (s *strategy) stepsBeforeReboot() int {
	if s.seed == fixedSeed {
		return 0
	}
	ranges := [...]int{1, 4, 8, 16, 16, 32, 32, 64, 64, 128, 256, 1024}
	return s.random.IntN(ranges[s.random.IntN(len(ranges))])
}

func (s *strategy) mayDemote(th *thread) (demoted bool) {
	if demoted = s.random.Float64() < s.demotion; demoted {
		s.lowest--
		th.priority = s.lowest
	}
	return demoted
}

// highest returns the index of the step of the highest priority, or -1 if all of them settle.
func highest(ready []*step) int {
	best := -1
	for i, s := range ready {
		if !s.settles && (best < 0 || s.thread.priority > ready[best].thread.priority) {
			best = i
		}
	}
	return best
}
