package telemetry

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/vertigo/vertigo/internal/stats"
)

const feedKey attribute.Key = "vertigo.entity.feed"

// newFeedLag makes a gauge, since a sum of lags means nothing.
func newFeedLag(meter metric.Meter) (metric.Float64ObservableGauge, error) {
	return meter.Float64ObservableGauge("vertigo.entity.feed.lag", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest change in this node's shards that the feed has not delivered."))
}

// feedReadings gives the kinds that have no label of their own one series, with the greatest of their feeds' lags.
func (o *observer) feedReadings(kinds []stats.Kind) (readings []reading) {
	type series struct {
		kind *label
		feed string
	}
	lags := map[series]time.Duration{}
	for _, k := range kinds {
		for _, f := range k.Feeds {
			s := series{o.metrics.kinds.of(k.Name), textOf(f.Name)}
			if s.kind == o.metrics.kinds.other {
				s.feed = overflow
			}
			lags[s] = max(lags[s], f.Lag)
		}
	}
	for s, lag := range lags {
		labels := withSet(append(s.kind.attributes, feedKey.String(s.feed)))
		readings = append(readings, reading{report: func(to metric.Observer) { to.ObserveFloat64(o.feedLag, lag.Seconds(), labels) }})
	}
	return readings
}
