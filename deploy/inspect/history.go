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
	// blockResolution is a task limit for which the watchdog looks often enough to time a block to a tenth of a second.
	blockResolution = 400 * time.Millisecond
)

// sample is a runtime's totals at one moment.
type sample struct {
	At          time.Time `json:"at"`
	Handled     uint64    `json:"handled"` // with the calls of entities, as is Backlog
	Forwarded   uint64    `json:"forwarded"`
	Refused     uint64    `json:"refused"`
	DeadLetters uint64    `json:"deadLetters"`
	Backlog     int       `json:"backlog"`

	busy map[string]time.Duration // by loop; only the last two samples keep it
}

// history samples a runtime until that closes, so that the page has the last minute as soon as it is opened.
type history struct {
	rt      *core.Runtime
	stopped chan struct{}
	viewing viewing

	mu       sync.Mutex
	recorded recorded
}

// recorded is what a history knows.
type recorded struct {
	samples  []sample            // oldest first
	symptoms map[source]symptoms // of those that have any; replaced, and never changed
	closedAt time.Time
}

var (
	inspectRole    = executor.NewRole("inspect")
	historyService = core.NewService(func(rt *core.Runtime) *history {
		h := &history{rt: rt, stopped: make(chan struct{})}
		h.record()
		if rt.Own(h) {
			rt.Scheduler.AddTaskLimit(blockResolution)
			rt.Go(inspectRole, h.run)
		} else {
			h.recorded.closedAt = time.Now()
		}
		return h
	})
)

func (h *history) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.recorded.closedAt = time.Now()
		close(h.stopped)
	}
}

func (h *history) run() {
	defer h.rt.Flows.Stop()
	for pause := samplePeriod; ; {
		select {
		case <-h.stopped:
			return
		case <-time.After(pause):
			h.viewing.endIfLeft(h.rt)
			h.viewing.moments.forgetUnused()
			began := time.Now()
			h.record()
			pause = max(samplePeriod, restFactor*time.Since(began))
		}
	}
}

func (h *history) record() {
	var total stats.Address
	now, before, found := time.Now(), h.read().symptoms, map[source]symptoms{}
	lostAt := now
	if before == nil { // losses from before the first sample are only known to be no older than the runtime
		lostAt = h.rt.Time(0)
	}
	note := func(of source, c counts) {
		if !c.isClean() {
			found[of] = before[of].after(c, now, lostAt)
		}
	}
	collected := core.Collection{EachAddress: func(a stats.Address) {
		total.Add(a)
		note(addressSource(a.Name), counts{a.Refused, a.DeadLetters, a.Handled, a.Backlog, a.Consumers})
	}}
	h.rt.Collect(&collected)
	for _, k := range collected.Kinds {
		total.Add(stats.Address{Handled: k.Finished, Backlog: k.Backlog})
		note(kindSource(k.Name, k.Volatile), counts{dead: k.Commits.Failed, finished: k.Finished, backlog: k.Backlog, atOnce: 1})
	}
	for _, pool := range collected.Pools {
		note(poolSource(pool.Name), counts{refused: pool.Rejected})
	}
	for _, server := range collected.Servers {
		note(serverSource(server.Protocol, server.Address), counts{refused: server.Refused})
	}
	s := sample{time.Now(), total.Handled, total.Forwarded, total.Refused, h.rt.DeadLetters.Log.Total(), total.Backlog, map[string]time.Duration{}}
	for _, l := range collected.Loops {
		s.busy[l.Name] = l.Busy
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	samples := append(h.recorded.samples, s)
	for len(samples) > 2 && s.At.Sub(samples[1].At) >= historySpan { // a rate needs the sample before it
		samples = slices.Delete(samples, 0, 1)
	}
	if len(samples) > 2 {
		samples[len(samples)-3].busy = nil
	}
	h.recorded.samples, h.recorded.symptoms = samples, found
}

func (h *history) read() recorded {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.recorded
	p.samples = slices.Clone(p.samples)
	return p
}

// load returns the share of the last period for which a loop had work.
func (p recorded) load(loop string) float64 {
	n := len(p.samples)
	if n < 2 || !p.closedAt.IsZero() {
		return 0
	}
	before, now := p.samples[n-2], p.samples[n-1]
	_, sampled := now.busy[loop]
	if !sampled || !now.At.After(before.At) {
		return 0
	}
	return min(1, float64(now.busy[loop]-before.busy[loop])/float64(now.At.Sub(before.At)))
}
