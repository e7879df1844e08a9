package workflow

import (
	std "context"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/proto/storev1"
)

// observers are what a host reports to. The first two are nil without their providers.
type observers struct {
	metrics *telemetry.Metrics
	tracer  *telemetry.Tracer
	hosted  *hosted
}

// hosted is a workflow that a runtime has had a host of. It stays listed after its hosts, as its runs do.
type hosted struct {
	def    *definition
	rt     *core.Runtime
	active atomic.Int64 // executions
}

// roster is a runtime's workflows.
type roster struct {
	mu     sync.Mutex
	byName map[string]*hosted
}

var rosters = core.NewService(func(*core.Runtime) *roster { return &roster{byName: map[string]*hosted{}} })

func observersOf(rt *core.Runtime, d *definition) observers {
	r := rosters.Of(rt)
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.byName[d.name]
	if w == nil {
		w = &hosted{def: d, rt: rt}
		r.byName[d.name] = w
		rt.Collectors.Add(w.collect)
	}
	return observers{telemetry.MetricsOf(rt), telemetry.TracerOf(rt), w}
}

func (w *hosted) collect(to *core.Collection) {
	to.Workflows = append(to.Workflows, stats.Workflow{Name: w.def.name, Active: int(w.active.Load()), Troubled: w.troubled})
}

// troubled is that of stats.Workflow.
func (w *hosted) troubled(ctx std.Context, isParked bool, most int) (runs []stats.Run, more bool, _ error) {
	client, err := storeclient.Of(ctx, w.rt)
	if err != nil {
		return nil, false, err
	}
	state := failing
	if isParked {
		state = parked
	}
	for found, err := range client.Range(ctx, records.RunsIn(w.def.kind.Name(), state)) {
		if err != nil || len(runs) == most {
			return runs, err == nil, err
		}
		summary, err := records.DecodeRunSummary(found.Value)
		if err != nil { // it is in trouble all the same
			summary = &storev1.RunSummary{Error: recordError(err)}
		}
		key, started := records.ParseListed(found.Key)
		runs = append(runs, stats.Run{
			Key: key, Started: timeOf(started), Step: string(summary.GetStep()), Attempts: int(summary.GetAttempts()),
			Error: stats.Headline(string(summary.GetError().GetText())),
		})
	}
	return runs, false, nil
}

// setActive is called under the mutex, and counts the execution as in memory or no longer.
func (x *execution) setActive(isActive bool) {
	switch {
	case isActive == x.isActive:
	case isActive:
		x.host.hosted.active.Add(1)
	default:
		x.host.hosted.active.Add(-1)
	}
	x.isActive = isActive
}

// attemptsAt takes the mutex, and returns the most tries that any unfinished step of that name has had.
func (x *execution) attemptsAt(step string) (most uint32) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, w := range x.works {
		if w.call.name() == step && !w.decided {
			most = max(most, w.attempts)
		}
	}
	return most
}
