package vertigo

import (
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// WithMeterProvider turns on metrics for loops, pools, addresses, timers and servers.
// Shut the provider down after the runtime, and it exports the final counts.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(s *core.Settings) error {
		telemetry.SettingsIn(s).Meters = provider
		return needs(provider != nil, "the meter provider")
	}
}

// WithTracerProvider turns on spans for sending, handling, blocking calls and HTTP requests. They start and
// end in tasks, so a provider that blocks holds up each message: export with a batcher.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(s *core.Settings) error {
		telemetry.SettingsIn(s).Tracers = provider
		return needs(provider != nil, "the tracer provider")
	}
}

// WithAddressLabels sets how many addresses are named in metrics and in the names of spans.
// The rest are counted together as "_OTHER". The default is 200.
func WithAddressLabels(n int) Option {
	return func(s *core.Settings) error {
		return setPositive(&telemetry.SettingsIn(s).AddressLabels, n, "the number of address labels")
	}
}
