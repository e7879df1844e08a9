package inspect

import (
	"iter"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// leftAfter is how long after the last request nobody is taken to be looking.
const leftAfter = 5 * time.Second

// viewing is what exists only while somebody has the page open: a recent model, and the counting of flows.
type viewing struct {
	mu         sync.Mutex // held while a model is made, so that viewers share one
	latest     *model
	freshUntil time.Time

	// These have their own mutexes, so a slow store does not count as a costly model.
	runs       storeReader[troubledRuns]
	deliveries storeReader[[]stuckKind]
	moments    moments
}

// recent returns a model that is new enough. A costly one serves for longer.
func (v *viewing) recent(rt *core.Runtime, p recorded) *model {
	v.mu.Lock()
	defer v.mu.Unlock()
	began, closed := time.Now(), !p.closedAt.IsZero()
	if closed {
		rt.Flows.Stop()
		return newModel(take(rt), nil, nil, p) // with nothing before it, it has no rates
	}
	if !began.Before(v.freshUntil) {
		window := rt.Flows.Turn()
		v.latest = newModel(take(rt), v.latest, window, p)
		v.freshUntil = time.Now().Add(max(samplePeriod/2, restFactor/2*time.Since(began)))
	}
	return v.latest
}

func (v *viewing) endIfLeft(rt *core.Runtime) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.latest != nil && time.Since(v.freshUntil) > leftAfter {
		v.latest = nil
		rt.Flows.Stop()
	}
}

// model is a reading as the page's rows, each list with what most needs a look first. It does not change once made.
type model struct {
	reading
	rated     bool // there was a model before this one
	verticles []verticleRow
	addresses []addressRow
	flows     []flowRow
	kinds     []kindRow
	feeds     []feedRow
	indexes   []Index
	places    []loadRow
	servers   []serverRow

	// These are for the next model's rates and order, and leave out what is idle.
	finished  map[*executor.Mailbox]uint64
	handled   map[string]uint64
	traffic   []traffic
	standings map[rowID]standing
}

// interval is the model before the one being made, and the time since that model. Without one, every rate is zero.
type interval struct {
	*model
	elapsed time.Duration
}

func (s interval) rate(now, before uint64) float64 {
	if s.elapsed <= 0 || now <= before {
		return 0
	}
	return float64(now-before) / s.elapsed.Seconds()
}

func newModel(r reading, before *model, window *stats.FlowWindow, p recorded) *model {
	last := interval{model: &model{reading: reading{Snapshot: new(Snapshot)}}}
	if before != nil {
		last = interval{before, r.At.Sub(before.At)}
	}
	m := &model{reading: r, rated: before != nil, finished: map[*executor.Mailbox]uint64{}, handled: map[string]uint64{},
		standings: map[rowID]standing{}}
	m.addAddresses(last, p)
	m.addVerticles(last)
	m.addFlows(last, window)
	m.addKinds(last, p)
	m.addFeeds()
	m.addIndexes()
	m.addLoads(p)
	m.addServers(p)
	return m
}

// consumers yields the mailbox of each consumer of an address, and whether that is full.
func (m *model) consumers(address string) iter.Seq2[*executor.Mailbox, bool] {
	if m.collected.Consumers == nil {
		return func(func(*executor.Mailbox, bool) bool) {}
	}
	return m.collected.Consumers(address)
}
