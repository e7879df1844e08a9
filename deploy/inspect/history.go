package inspect

import (
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/stopping"
)

const (
	historySpan  = time.Minute
	samplePeriod = time.Second
	// restFactor keeps looking at a very large runtime to a small share of one core.
	restFactor = 10
)

// sample is a runtime's totals at one moment.
type sample struct {
	At          time.Time       `json:"at"`
	Handled     uint64          `json:"handled"`
	Refused     uint64          `json:"refused"`
	DeadLetters uint64          `json:"deadLetters"`
	Backlog     int             `json:"backlog"`
	Busy        []time.Duration `json:"busy"` // by loop
}

// history samples a runtime until that closes, so that the page has the last minute as soon as it is opened.
type history struct {
	rt      *core.Runtime
	stopped chan struct{}

	mu      sync.Mutex
	samples []sample // oldest first
}

var (
	inspectRole    = executor.NewRole("inspect")
	historyService = core.NewService(func(rt *core.Runtime) *history {
		h := &history{rt: rt, stopped: make(chan struct{})}
		if h.record(); rt.Own(h) {
			rt.Go(inspectRole, h.run)
		}
		return h
	})
)

func (h *history) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		close(h.stopped)
	}
}

func (h *history) run() {
	for pause := samplePeriod; ; {
		select {
		case <-h.stopped:
			return
		case <-time.After(pause):
			began := time.Now()
			h.record()
			pause = max(samplePeriod, restFactor*time.Since(began))
		}
	}
}

func (h *history) record() {
	var total stats.Address
	collected := core.Collection{EachAddress: total.Add}
	h.rt.Collect(&collected)
	s := sample{time.Now(), total.Handled, total.Refused, h.rt.DeadLetters.Log.Total(), total.Backlog,
		convert(collected.Loops, func(l core.LoopStats) time.Duration { return l.Busy })}

	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples, s)
	for len(h.samples) > 2 && s.At.Sub(h.samples[1].At) >= historySpan { // a rate needs the sample before it
		h.samples = slices.Delete(h.samples, 0, 1)
	}
}

func (h *history) all() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
