// Package endpoint serves an address, an entity, a workflow or a signal as JSON over HTTP, on any mux, under
// net/http's server or server.ListenHTTP.
//
// Each function takes a context that derives from a *vertigo.Context or from Runtime.Bind, and panics if it does not. A
// call is made in that runtime, with the cancellation and the trace of its request. The key of an entity or a run is the
// request's PathValue("key"), so its route needs the wildcard {key}.
//
// An Idempotency-Key may be bare or a quoted string of RFC 9651, so a and "a" are the same key.
//
// A body is one JSON value of at most 1 MiB, with no field that its type lacks. It may be left out if the type has no
// fields. Protobuf messages are read and written by protojson.
//
// An error is answered with a problem of RFC 9457:
//
//	400  The body, the key or the Idempotency-Key is bad.
//	404  There is no such entity or run.
//	405  The handler does not take that method.
//	410  The Idempotency-Key was given before its entity was purged.
//	413  The body is too large.
//	415  The body is not declared to be JSON in UTF-8.
//	422  The Idempotency-Key, or the key of a run, has been used with another body.
//	503  There is no host or consumer, or it is overloaded. The answer has Retry-After.
//	504  The call timed out.
//	500  Any other error, whose text goes only to the runtime's log.
//
// An *eventbus.Failure gives its message, and its code as the status if that is from 400 to 599, or else 422.
package endpoint

import (
	std "context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// exchange is one request.
type exchange struct {
	w     http.ResponseWriter
	r     *http.Request
	owner *core.Context // in whose name calls are made
	ctx   std.Context   // for those calls
}

// newHandler returns a handler that calls serve, and answers its error with a problem.
func newHandler(ctx std.Context, serve func(*exchange) error) http.Handler {
	maker, err := core.From(ctx)
	if err != nil {
		panic(fmt.Errorf("endpoint: %w", err))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(maker, w, r)
		err := serve(x)
		if err != nil {
			x.explain(err).Write(x.w)
		}
	})
}

// newExchange prefers the instance that serves the request, since one handler may be shared by many, and outlive them.
func newExchange(maker *core.Context, w http.ResponseWriter, r *http.Request) *exchange {
	ctx := r.Context()
	owner, err := core.From(ctx)
	if err != nil || owner.Runtime() != maker.Runtime() {
		owner, ctx = maker, maker.Detached(ctx)
	}
	if r.Header.Get(telemetry.TraceHeader) != "" && !telemetry.InTrace(ctx) {
		ctx = telemetry.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	return &exchange{w: w, r: r, owner: owner, ctx: ctx}
}

func (x *exchange) key() string { return x.r.PathValue("key") }

// lacksKey reports whether the route, rather than the client, has left the key out.
func (x *exchange) lacksKey() bool {
	return x.key() == "" && !strings.Contains(x.r.Pattern, "{key}") && !strings.Contains(x.r.Pattern, "{key...}")
}

func (x *exchange) isRead() bool {
	return x.r.Method == http.MethodGet || x.r.Method == http.MethodHead
}

// allow refuses a request whose method is none of those.
func (x *exchange) allow(methods ...string) error {
	if slices.Contains(methods, x.r.Method) {
		return nil
	}
	list := strings.Join(methods, ", ")
	x.w.Header().Set("Allow", list)
	return refuse(http.StatusMethodNotAllowed, "this takes only %s", list)
}

func writeReply[T any](x *exchange, status int, reply *T) error {
	data, err := encode(reply)
	if err != nil {
		return err
	}
	httpjson.Write(x.w, status, data)
	return nil
}

func encode[T any](v *T) ([]byte, error) {
	data, err := codec.EncodeForAPI(v)
	if err != nil {
		return nil, fmt.Errorf("encoding the answer: %w", err)
	}
	return data, nil
}
