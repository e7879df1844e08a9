package telemetry

import (
	"context"
	"net/http"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	nometric "go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	notrace "go.opentelemetry.io/otel/trace/noop"

	"github.com/vertigo/vertigo/internal/core"
)

type panicKey struct{}

// HTTP returns h with the spans and metrics of an HTTP server, if the runtime has a provider for either.
func HTTP(rt *core.Runtime, h http.Handler) http.Handler {
	in := service.Peek(rt)
	if in == nil {
		return h
	}
	// A panic is how a response is broken off, and otelhttp records nothing of one. So it is carried past.
	measured := otelhttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer holdPanic(r.Context())
		defer sanitizeLabels(r)
		sanitizeText(r)
		h.ServeHTTP(w, r)
	}), "", in.settings.httpOptions()...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var held any
		measured.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), panicKey{}, &held)))
		if held != nil {
			panic(held)
		}
	})
}

func (s Settings) httpOptions() []otelhttp.Option {
	if s.Meters == nil { // otelhttp would take the global provider for a missing one
		s.Meters = nometric.NewMeterProvider()
	}
	if s.Tracers == nil {
		s.Tracers = notrace.NewTracerProvider()
	}
	return []otelhttp.Option{otelhttp.WithMeterProvider(s.Meters), otelhttp.WithTracerProvider(s.Tracers), otelhttp.WithPropagators(propagator)}
}

// Pattern returns the pattern that a handled request matched, or "" if that may be the client's own text:
// http.ServeMux gives a CONNECT request that it redirects the path, with a slash added, for its pattern.
func Pattern(r *http.Request) string {
	if r.Method == http.MethodConnect && strings.HasSuffix(r.Pattern, "/") && !strings.HasPrefix(r.Pattern, http.MethodConnect) {
		return ""
	}
	return r.Pattern
}

// sanitizeLabels runs after the handler, on the request from which otelhttp then takes labels and the span's name.
// otelhttp itself maps the method to a fixed set, and leaves the host out.
func sanitizeLabels(r *http.Request) {
	r.Pattern = strings.ToValidUTF8(r.Pattern, "\uFFFD")
	if r.ProtoMajor == 1 && r.ProtoMinor > 1 { // net/http accepts any digit there, and answers with HTTP/1.1
		r.Proto = "HTTP/1.1"
	}
}

func holdPanic(ctx context.Context) {
	value := recover()
	if value == nil {
		return
	}
	*ctx.Value(panicKey{}).(*any) = value
	aborted, span := semconv.ErrorTypeKey.String("aborted"), trace.SpanFromContext(ctx)
	span.SetAttributes(aborted)
	span.SetStatus(codes.Error, "the response was broken off")
	labeler, _ := otelhttp.LabelerFromContext(ctx)
	labeler.Add(aborted)
}

// sanitizeText replaces the attributes that otelhttp has copied from a client, if they are not fit for an exporter.
func sanitizeText(r *http.Request) {
	span := trace.SpanFromContext(r.Context())
	if !span.IsRecording() {
		return
	}
	if !utf8.ValidString(r.URL.RawQuery) { // not repaired, because that would undo otelhttp's redaction of secrets
		span.SetAttributes(semconv.URLQuery("\uFFFD"))
	}
	client, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ",")
	for _, a := range [...]attribute.KeyValue{
		semconv.URLPath(r.URL.Path), semconv.UserAgentOriginal(r.UserAgent()), semconv.ClientAddress(client),
		semconv.ServerAddress(r.Host), semconv.HTTPRequestMethodOriginal(r.Method),
	} {
		if text := a.Value.AsString(); !utf8.ValidString(text) {
			span.SetAttributes(a.Key.String(textOf(text)))
		}
	}
}
