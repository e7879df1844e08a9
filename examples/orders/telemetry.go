package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
)

// telemetry is the exporters that the command line asks for.
type telemetry struct {
	shutDowns []func(context.Context) error
}

func (t *telemetry) flags() []launcher.Option {
	return []launcher.Option{
		launcher.Flag("metrics", "serve Prometheus metrics at this `ADDRESS`", t.metrics),
		launcher.Flag("traces", "add spans, as JSON, to this `FILE`", t.traces),
		launcher.OnExit(func(ctx context.Context) (err error) {
			for _, shutDown := range t.shutDowns {
				err = errors.Join(err, shutDown(ctx))
			}
			return err
		}),
	}
}

func (t *telemetry) metrics(addr string) (vertigo.Option, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	server := &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the metrics are no longer served", "error", err)
		}
	}()
	t.shutDowns = append(t.shutDowns, server.Shutdown, provider.Shutdown)
	return vertigo.WithMeterProvider(provider), nil
}

func (t *telemetry) traces(path string) (vertigo.Option, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	exporter, err := stdouttrace.New(stdouttrace.WithWriter(file))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	t.shutDowns = append(t.shutDowns, provider.Shutdown, func(context.Context) error { return file.Close() })
	return vertigo.WithTracerProvider(provider), nil
}
