// Package telemetry holds a runtime's OpenTelemetry instruments, and the names that they go by.
// A runtime that was given no provider has none, and pays one load for each place that would use them.
package telemetry

import (
	"fmt"
	"net/http"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
)

const (
	scope = "github.com/vertigo/" + system
	// system is the value of messaging.system.name.
	system = "vertigo"

	defaultAddressLabels = 200
)

// Settings are the options of vertigo.New that concern telemetry.
type Settings struct {
	Meters        metric.MeterProvider
	Tracers       trace.TracerProvider
	AddressLabels int
}

type settingsKey struct{}

// SettingsIn returns the telemetry settings among a runtime's, for an option to change.
func SettingsIn(s *core.Settings) *Settings {
	if s.Extensions[settingsKey{}] == nil {
		s.Extensions[settingsKey{}] = &Settings{AddressLabels: defaultAddressLabels}
	}
	return s.Extensions[settingsKey{}].(*Settings)
}

type instruments struct {
	settings Settings
	metrics  *Metrics
	tracer   *Tracer
	client   http.RoundTripper
}

var service = core.NewService(func(*core.Runtime) *instruments { return new(instruments) })

// Start makes the instruments of a runtime that has run nothing yet.
func Start(rt *core.Runtime) error {
	s, _ := rt.Extensions[settingsKey{}].(*Settings)
	if s == nil || s.Meters == nil && s.Tracers == nil {
		return nil
	}
	in, addresses := service.Of(rt), newLabels(semconv.MessagingDestinationNameKey, s.AddressLabels, semconv.MessagingSystemNameKey.String(system))
	in.settings, in.client = *s, otelhttp.NewTransport(baseTransport{}, s.httpOptions()...)
	workflows := newWorkflowLabels()
	if s.Tracers != nil {
		in.tracer = &Tracer{s.Tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), addresses, workflows}
	}
	if s.Meters == nil {
		return nil
	}
	meter := s.Meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	metrics, err := newMetrics(rt, meter, addresses, workflows)
	if err == nil {
		in.metrics = metrics
		err = observe(rt, meter, metrics)
	}
	if err != nil {
		return fmt.Errorf("vertigo: setting up the metrics: %w", err)
	}
	return nil
}

// MetricsOf returns a runtime's metrics, or nil.
func MetricsOf(rt *core.Runtime) *Metrics {
	if in := service.Peek(rt); in != nil {
		return in.metrics
	}
	return nil
}

// TracerOf returns a runtime's tracer, or nil.
func TracerOf(rt *core.Runtime) *Tracer {
	if in := service.Peek(rt); in != nil {
		return in.tracer
	}
	return nil
}
