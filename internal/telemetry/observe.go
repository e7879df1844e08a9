package telemetry

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/stopping"
)

// metricDef is a metric that is read from a T when metrics are collected. None is a gauge, so that runtimes
// that share a provider add up.
type metricDef[T any] struct {
	name, unit, description string
	counter                 bool // it never falls
	read                    func(T) int64
}

var (
	addressMetrics = []metricDef[stats.Address]{
		{"messaging.client.sent.messages", "{message}", "Messages accepted, once for each consumer or node that got one.", true,
			func(a stats.Address) int64 { return int64(a.Sent) }},
		{"messaging.client.consumed.messages", "{message}", "Messages whose handler has ended.", true,
			func(a stats.Address) int64 { return int64(a.Handled) }},
		{"vertigo.address.refused", "{message}", "Messages refused to their sender.", true,
			func(a stats.Address) int64 { return int64(a.Refused) }},
		{"vertigo.address.dead_letters", "{message}", "Messages that became dead letters.", true,
			func(a stats.Address) int64 { return int64(a.DeadLetters) }},
		{"vertigo.address.backlog", "{message}", "Messages that consumers hold.", false,
			func(a stats.Address) int64 { return int64(a.Backlog) }},
		{"vertigo.address.consumers", "{consumer}", "Consumers on this node.", false,
			func(a stats.Address) int64 { return int64(a.Consumers) }},
	}
	poolMetrics = []metricDef[stats.Pool]{
		{"vertigo.pool.size", "{job}", "Jobs that may run at once.", false, func(p stats.Pool) int64 { return int64(p.Size) }},
		{"vertigo.pool.queued", "{job}", "Jobs that wait for a slot.", false, func(p stats.Pool) int64 { return int64(p.Queued) }},
		{"vertigo.pool.running", "{job}", "Jobs that have a slot.", false, func(p stats.Pool) int64 { return int64(p.Running) }},
	}
	rejectionMetrics = []metricDef[uint64]{
		{"vertigo.pool.rejected", "{job}", "Jobs refused by a closed handle of a pool.", true, func(n uint64) int64 { return int64(n) }},
	}
	serverMetrics = []metricDef[stats.Server]{
		{"vertigo.server.connections", "{connection}", "Open connections.", false,
			func(s stats.Server) int64 { return int64(s.Connections) }},
	}
	loopMetrics = []metricDef[int]{
		{"vertigo.loop.queued", "{task}", "Messages and posted tasks that wait for the loop.", false,
			func(queued int) int64 { return int64(max(queued, 0)) }},
	}
	runtimeMetrics = []metricDef[runtimeStats]{
		{"vertigo.instances", "{instance}", "Instances of verticles.", false, runtimeStats.instances},
		{"vertigo.restarts", "{restart}", "Restarts of instances.", true, func(w runtimeStats) int64 { return int64(w.rt.Restarts.Load()) }},
		{"vertigo.panics", "{panic}", "Panics and failures of background work.", true,
			func(w runtimeStats) int64 { return int64(w.rt.Panics.Total()) }},
		{"vertigo.loops.added", "{loop}", "Event loops that stand in while others are blocked.", false, runtimeStats.addedLoops},
		{"vertigo.blocked", "{task}", "Tasks that are over their time limit.", false, func(w runtimeStats) int64 { return int64(len(w.collected.Stuck)) }},
	}
)

type runtimeStats struct {
	rt        *core.Runtime
	collected *core.Collection
}

func (s runtimeStats) addedLoops() (n int64) {
	for _, l := range s.collected.Loops {
		if l.Added {
			n++
		}
	}
	return n
}

func (s runtimeStats) instances() (n int64) {
	for _, g := range s.collected.Generations {
		n += int64(g.Count)
	}
	return n
}

// observer answers the provider's collections for one runtime.
type observer struct {
	metrics     *Metrics
	instruments map[string]metric.Int64Observable
	busy        metric.Float64ObservableCounter
	feedLag     metric.Float64ObservableGauge

	mu         sync.Mutex
	rt         *core.Runtime // nil once it has closed
	last       []reading     // the counters at the close
	rejections rejections
}

// reading is a value of one series.
type reading struct {
	counter bool
	report  func(metric.Observer)
}

// rejections keeps the pools' counts by label, since a pool's own end with it.
type rejections struct {
	seen map[string]uint64 // by name, at the last reading
	sums map[*label]uint64
}

func (r *rejections) update(pools []stats.Pool, labels *labels) {
	seen := make(map[string]uint64, len(pools))
	for _, p := range pools {
		before := r.seen[p.Name]
		if before > p.Rejected { // it is a new pool of that name
			before = 0
		}
		seen[p.Name] = p.Rejected
		r.sums[labels.of(p.Name)] += p.Rejected - before
	}
	r.seen = seen
}

func observe(rt *core.Runtime, meter metric.Meter, metrics *Metrics) error {
	o := &observer{metrics: metrics, rt: rt, instruments: map[string]metric.Int64Observable{}}
	o.rejections.sums = map[*label]uint64{}
	var err, lagErr error
	o.feedLag, lagErr = newFeedLag(meter)
	o.busy, err = meter.Float64ObservableCounter("vertigo.loop.busy.time", metric.WithUnit("s"),
		metric.WithDescription("Time that the loop has had work."))
	if err = errors.Join(err, lagErr, declare(o, meter, addressMetrics), declare(o, meter, poolMetrics), declare(o, meter, rejectionMetrics),
		declare(o, meter, serverMetrics), declare(o, meter, loopMetrics), declare(o, meter, runtimeMetrics),
		declare(o, meter, kindMetrics), declare(o, meter, activeRunMetrics)); err != nil {
		return err
	}
	all := []metric.Observable{o.busy, o.feedLag}
	for _, instrument := range o.instruments {
		all = append(all, instrument)
	}
	o.read() // the loops' clocks start with the first collection
	if _, err = meter.RegisterCallback(o.collect, all...); err == nil {
		rt.Own(o)
	}
	return err
}

func declare[T any](o *observer, meter metric.Meter, defs []metricDef[T]) (err error) {
	for _, f := range defs {
		unit, description := metric.WithUnit(f.unit), metric.WithDescription(f.description)
		if f.counter {
			o.instruments[f.name], err = meter.Int64ObservableCounter(f.name, unit, description)
		} else {
			o.instruments[f.name], err = meter.Int64ObservableUpDownCounter(f.name, unit, description)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *observer) collect(_ context.Context, to metric.Observer) error {
	o.metrics.answered.flush() // the SDK calls back before it reads its histograms
	o.mu.Lock()
	defer o.mu.Unlock()
	readings := o.last
	if o.rt != nil {
		readings = o.read()
	}
	for _, r := range readings {
		r.report(to)
	}
	return nil
}

// OnPhase keeps the final counts for as long as the provider lasts. It may have several readers, which collect at
// different times, and other runtimes, whose sums would fall without these.
func (o *observer) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		o.metrics.answered.close()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.last, o.rt = slices.DeleteFunc(o.read(), func(r reading) bool { return !r.counter }), nil
	}
}

func (o *observer) read() (readings []reading) {
	addresses := addressSums{labels: o.metrics.addresses, sums: map[*label]stats.Address{}}
	s := core.Collection{EachAddress: addresses.add}
	o.rt.Collect(&s)
	addresses.assignLabels()
	o.rejections.update(s.Pools, o.metrics.pools)

	add := func(more []reading) { readings = append(readings, more...) }
	add(readingsOf(o, runtimeMetrics, runtimeStats{o.rt, &s}))
	for l, sum := range addresses.sums {
		add(readingsOf(o, addressMetrics[:1], sum, l.option, operation("send")))
		add(readingsOf(o, addressMetrics[1:2], sum, l.option, operation("process")))
		add(readingsOf(o, addressMetrics[2:], sum, l.option))
	}
	add(o.kindReadings(s.Kinds))
	add(o.feedReadings(s.Kinds))
	add(o.workflowReadings(s.Workflows))
	for _, p := range s.Pools {
		add(readingsOf(o, poolMetrics, p, o.metrics.pools.of(p.Name).option))
	}
	for l, sum := range o.rejections.sums {
		add(readingsOf(o, rejectionMetrics, sum, l.option))
	}
	for _, server := range s.Servers {
		add(readingsOf(o, serverMetrics, server, o.metrics.server(server.Address, server.Protocol)))
	}
	queuedOnAdded := 0 // in one series, since added loops are many and their names never come again
	for _, l := range s.Loops {
		if l.Added {
			queuedOnAdded += s.Queued[l.Lane]
			continue
		}
		name, busy := metric.WithAttributes(attribute.String("vertigo.loop.name", l.Name)), l.Busy.Seconds()
		add(readingsOf(o, loopMetrics, s.Queued[l.Lane], name))
		add([]reading{{true, func(to metric.Observer) { to.ObserveFloat64(o.busy, busy, name) }}})
	}
	if queuedOnAdded > 0 {
		add(readingsOf(o, loopMetrics, queuedOnAdded, metric.WithAttributes(attribute.String("vertigo.loop.name", "loop-added"))))
	}
	return readings
}

func operation(name string) metric.ObserveOption {
	return metric.WithAttributes(semconv.MessagingOperationName(name))
}

func readingsOf[T any](o *observer, defs []metricDef[T], from T, opts ...metric.ObserveOption) (readings []reading) {
	for _, f := range defs {
		instrument, value := o.instruments[f.name], f.read(from)
		readings = append(readings, reading{f.counter, func(to metric.Observer) { to.ObserveInt64(instrument, value, opts...) }})
	}
	return readings
}
