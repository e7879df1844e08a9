package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/rig"
	"github.com/vertigo/vertigo/server"
)

func TestOneTraceFollowsARequestFromHTTPToAnotherNodeAndBack(t *testing.T) {
	broker := rig.Must(embedded.Start(t.TempDir(), embedded.Logger(slog.New(slog.DiscardHandler))))
	defer func() { rig.OK(t, broker.Close()) }()
	spans, quote := newRecorder(), eventbus.NewAddress[int, string]("quote")
	metrics, collect := prometheusOption(t)
	near := rig.New(t, vertigo.WithCluster(rig.Must(cluster.Connect(broker.URL()))), spans.option(), metrics)
	far := rig.New(t, vertigo.WithCluster(rig.Must(cluster.Connect(broker.URL()))), spans.option())

	const clients = 8
	var arrived sync.WaitGroup // so that all the traces are open at once
	arrived.Add(clients)
	rig.Must(quote.Handle(far.Ctx, func(ctx context.Context, _ int) (string, error) {
		return future.BlockingUnordered(ctx, func(ctx context.Context) (string, error) {
			arrived.Done()
			arrived.Wait()
			return trace.SpanContextFromContext(ctx).TraceID().String(), nil
		}).Await(ctx)
	}))
	local := eventbus.NewAddress[int, string]("local")
	rig.Must(local.Handle(near.Ctx, func(ctx context.Context, n int) (string, error) {
		return future.BlockingUnordered(ctx, func(ctx context.Context) (string, error) { return quote.Request(ctx, n) }).Await(ctx)
	}))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /quotes/{n}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, rig.Must(local.Request(near.Ctx, rig.Must(strconv.Atoi(r.PathValue("n"))))))
	})
	front := rig.Must(server.ListenHTTP(near.Ctx, "127.0.0.1:0", mux))

	var running sync.WaitGroup
	for n := range clients {
		running.Go(func() {
			id := fmt.Sprintf("%032x", n+1)
			req := rig.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://%v/quotes/%d", front.Addr(), n), nil))
			req.Header.Set("Traceparent", "00-"+id+"-00000000000000ff-01")
			response, err := http.DefaultClient.Do(req)
			if rig.Is(t, err, nil); err == nil {
				rig.Equal(t, string(rig.Must(io.ReadAll(response.Body))), id)
				rig.Is(t, response.Body.Close(), nil)
			}
		})
	}
	running.Wait()
	s := rig.Must(inspect.Take(near.Ctx))
	rig.Are(t, s.Servers, inspect.Server{Protocol: "http", Address: front.Addr().String(), Members: 1, Connections: s.Servers[0].Connections, Accepted: clients})
	rig.Equal(t, s.Addresses[1], inspect.Address{Name: "quote", RemoteConsumers: 1, Sent: clients})
	rig.Are(t, collect().values("vertigo_server_accepted_total", `network_protocol_name="http"`), clients)

	http.DefaultClient.CloseIdleConnections()
	rig.OK(t, near.Close(t.Context()))
	rig.OK(t, far.Close(t.Context()))
	rig.Are(t, collect().values("http_server_request_duration_seconds_count", `http_route="/quotes/{n}"`, `http_response_status_code="200"`), clients)
	rig.Are(t, spans.paths(), slices.Repeat([]string{
		"GET /quotes/{n} > request local > process local > blocking call > request quote > process quote > blocking call",
	}, clients)...)
}

func TestAMessageFromAnUntracedNodeBeginsATrace(t *testing.T) {
	broker := rig.Must(embedded.Start(t.TempDir(), embedded.Logger(slog.New(slog.DiscardHandler))))
	defer func() { rig.OK(t, broker.Close()) }()
	spans, handled := newRecorder(), make(chan struct{})
	near := rig.New(t, vertigo.WithCluster(rig.Must(cluster.Connect(broker.URL()))))
	far := rig.New(t, vertigo.WithCluster(rig.Must(cluster.Connect(broker.URL()))), spans.option())
	rig.Must(jobs.Consume(far.Ctx, func(eventbus.Event[int]) { close(handled) }))
	rig.OK(t, jobs.Send(near.Ctx, 1))
	<-handled
	rig.OK(t, errors.Join(near.Close(t.Context()), far.Close(t.Context())))
	rig.Are(t, spans.paths(), "process jobs")
}
