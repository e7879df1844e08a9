package telemetry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/vertigo/vertigo/internal/core"
)

// figure is a metric that is read from a T when metrics are collected. None is a gauge, so that runtimes
// that share a provider add up.
type figure[T any] struct {
	name, unit, description string
	counter                 bool // it never falls
	read                    func(T) int64
}

var (
	addressFigures = []figure[core.AddressFigures]{
		{"messaging.client.sent.messages", "{message}", "Messages accepted, once for each consumer or node that got one.", true,
			func(a core.AddressFigures) int64 { return int64(a.Sent) }},
		{"messaging.client.consumed.messages", "{message}", "Messages whose handler has ended.", true,
			func(a core.AddressFigures) int64 { return int64(a.Handled) }},
		{"vertigo.address.refused", "{message}", "Messages refused to their sender.", true,
			func(a core.AddressFigures) int64 { return int64(a.Refused) }},
		{"vertigo.address.dead_letters", "{message}", "Messages that became dead letters.", true,
			func(a core.AddressFigures) int64 { return int64(a.DeadLetters) }},
		{"vertigo.address.backlog", "{message}", "Messages that consumers hold.", false,
			func(a core.AddressFigures) int64 { return int64(a.Backlog) }},
		{"vertigo.address.consumers", "{consumer}", "Consumers on this node.", false,
			func(a core.AddressFigures) int64 { return int64(a.Consumers) }},
	}
	poolFigures = []figure[core.PoolFigures]{
		{"vertigo.pool.size", "{job}", "Jobs that may run at once.", false, func(p core.PoolFigures) int64 { return int64(p.Size) }},
		{"vertigo.pool.queued", "{job}", "Jobs that wait for a slot.", false, func(p core.PoolFigures) int64 { return int64(p.Queued) }},
		{"vertigo.pool.running", "{job}", "Jobs that have a slot.", false, func(p core.PoolFigures) int64 { return int64(p.Running) }},
		{"vertigo.pool.rejected", "{job}", "Jobs refused by a closed pool or handle.", true,
			func(p core.PoolFigures) int64 { return int64(p.Rejected) }},
	}
	serverFigures = []figure[core.ServerFigures]{
		{"vertigo.server.connections", "{connection}", "Open connections.", false,
			func(s core.ServerFigures) int64 { return int64(s.Connections) }},
		{"vertigo.server.accepted", "{connection}", "Connections accepted.", true,
			func(s core.ServerFigures) int64 { return int64(s.Accepted) }},
		{"vertigo.server.refused", "{connection}", "Connections refused for being over the limit.", true,
			func(s core.ServerFigures) int64 { return int64(s.Refused) }},
	}
	loopFigures = []figure[int]{
		{"vertigo.loop.queued", "{task}", "Messages and posted tasks that wait for the loop.", false,
			func(queued int) int64 { return int64(max(queued, 0)) }},
	}
	runtimeFigures = []figure[whole]{
		{"vertigo.instances", "{instance}", "Instances of verticles.", false, whole.instances},
		{"vertigo.restarts", "{restart}", "Restarts of instances.", true, func(w whole) int64 { return int64(w.rt.Restarts.Load()) }},
		{"vertigo.panics", "{panic}", "Panics and failures of background work.", true,
			func(w whole) int64 { return int64(w.rt.Panics.Total()) }},
		{"vertigo.blocked", "{task}", "Tasks that are over their time limit.", false, func(w whole) int64 { return int64(len(w.survey.Stuck)) }},
	}
)

type whole struct {
	rt     *core.Runtime
	survey *core.Survey
}

func (w whole) instances() (n int64) {
	for _, g := range w.survey.Generations {
		n += int64(len(g.Instances))
	}
	return n
}

// observer answers the provider's collections for one runtime.
type observer struct {
	metrics      *Metrics
	instruments  map[string]metric.Int64Observable
	busy         metric.Float64ObservableCounter
	registration metric.Registration

	mu   sync.Mutex
	rt   *core.Runtime // nil once it has closed
	last []reading     // taken at the close, for one more collection
}

type reading func(metric.Observer)

func observe(rt *core.Runtime, meter metric.Meter, metrics *Metrics) error {
	o := &observer{metrics: metrics, rt: rt, instruments: map[string]metric.Int64Observable{}}
	var err error
	o.busy, err = meter.Float64ObservableCounter("vertigo.loop.busy.time", metric.WithUnit("s"),
		metric.WithDescription("Time that the loop has had work."))
	if err = errors.Join(err, declare(o, meter, addressFigures), declare(o, meter, poolFigures),
		declare(o, meter, serverFigures), declare(o, meter, loopFigures), declare(o, meter, runtimeFigures)); err != nil {
		return err
	}
	all := []metric.Observable{o.busy}
	for _, instrument := range o.instruments {
		all = append(all, instrument)
	}
	o.read() // the loops' clocks start with the first survey
	if o.registration, err = meter.RegisterCallback(o.collect, all...); err == nil {
		rt.Own(o)
	}
	return err
}

func declare[T any](o *observer, meter metric.Meter, figures []figure[T]) (err error) {
	for _, f := range figures {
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
	o.mu.Lock()
	defer o.mu.Unlock()
	readings := o.last
	if o.rt != nil {
		readings = o.read()
	} else {
		// Not here, where the provider holds the lock that this needs.
		go func() { _ = o.registration.Unregister() }() // if it fails, the last figures stand
	}
	for _, r := range readings {
		r(to)
	}
	return nil
}

// Wind keeps the final figures, since a provider is shut down after the runtime that it measures.
func (o *observer) Wind(phase core.Phase, _ *core.Order) {
	if phase == core.Release {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.last, o.rt = o.read(), nil
	}
}

func (o *observer) read() []reading {
	addresses := addressSums{labels: o.metrics.addresses, sums: map[*label]core.AddressFigures{}}
	s := core.Survey{EachAddress: addresses.add}
	o.rt.Survey(&s)
	addresses.labelNewcomers()

	readings := []reading{readingOf(o, runtimeFigures, whole{o.rt, &s})}
	for l, sum := range addresses.sums {
		readings = append(readings, readingOf(o, addressFigures[:1], sum, l.option, operation("send")),
			readingOf(o, addressFigures[1:2], sum, l.option, operation("process")), readingOf(o, addressFigures[2:], sum, l.option))
	}
	for _, p := range s.Pools {
		readings = append(readings, readingOf(o, poolFigures, p, o.metrics.pools.of(p.Name).option))
	}
	for _, server := range s.Servers {
		readings = append(readings, readingOf(o, serverFigures, server, o.metrics.servers.of(server.Address).option,
			metric.WithAttributes(semconv.NetworkProtocolName(server.Protocol))))
	}
	for _, l := range s.Loops {
		name, busy := metric.WithAttributes(attribute.String("vertigo.loop.name", l.Name)), l.Busy.Seconds()
		readings = append(readings, readingOf(o, loopFigures, s.Queued[l.Lane], name),
			func(to metric.Observer) { to.ObserveFloat64(o.busy, busy, name) })
	}
	return readings
}

func operation(name string) metric.ObserveOption {
	return metric.WithAttributes(semconv.MessagingOperationName(name))
}

func readingOf[T any](o *observer, figures []figure[T], from T, opts ...metric.ObserveOption) reading {
	values := map[string]int64{}
	for _, f := range figures {
		values[f.name] = f.read(from)
	}
	return func(to metric.Observer) {
		for name, value := range values {
			to.ObserveInt64(o.instruments[name], value, opts...)
		}
	}
}

// addressSums adds up the addresses by their labels.
type addressSums struct {
	labels    *labels
	sums      map[*label]core.AddressFigures
	newcomers []core.AddressFigures // with no label so far
}

func (a *addressSums) add(figures core.AddressFigures) {
	if l := a.labels.within(figures.Name, 0); l != a.labels.other || a.labels.full() {
		a.addTo(l, figures)
	} else {
		a.newcomers = append(a.newcomers, figures)
	}
}

func (a *addressSums) addTo(l *label, figures core.AddressFigures) {
	sum := a.sums[l]
	sum.Add(figures)
	a.sums[l] = sum
}

// labelNewcomers gives the free labels to the busiest. Idle addresses leave half of them for later.
func (a *addressSums) labelNewcomers() {
	traffic := func(f core.AddressFigures) uint64 { return f.Sent + f.Refused + f.DeadLetters }
	slices.SortFunc(a.newcomers, func(x, y core.AddressFigures) int { return cmp.Compare(traffic(y), traffic(x)) })
	for _, figures := range a.newcomers {
		limit := a.labels.limit
		if traffic(figures) == 0 {
			limit /= 2
		}
		a.addTo(a.labels.within(figures.Name, limit), figures)
	}
}
