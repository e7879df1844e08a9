package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/propagation"

	"github.com/vertigo/vertigo/internal/core"
)

// Outgoing returns a copy of req with ctx and the calling task's trace, and what to send it with: base, within the
// spans and metrics of an HTTP client if the owner's runtime has a provider for either. owner may be nil.
func Outgoing(ctx context.Context, owner *core.Context, base http.RoundTripper, req *http.Request) (http.RoundTripper, *http.Request) {
	ctx = inTasksTrace(ctx)
	if owner != nil && req.Header != nil && req.URL != nil { // else base refuses it
		if in := service.Peek(owner.Runtime()); in != nil {
			return in.client, req.WithContext(context.WithValue(ctx, baseTransport{}, base))
		}
	}
	if req = req.WithContext(ctx); InTrace(ctx) && req.Header != nil && req.Header.Get(TraceHeader) == "" {
		req.Header = req.Header.Clone()
		Inject(ctx, propagation.HeaderCarrier(req.Header))
	}
	return base, req
}

// baseTransport finds each request's transport in its context, so that a runtime makes its instruments only once.
type baseTransport struct{}

func (key baseTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return req.Context().Value(key).(http.RoundTripper).RoundTrip(req)
}
