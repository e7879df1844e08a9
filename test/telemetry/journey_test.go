package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func TestOneTraceFollowsARequestFromHTTPToAnotherNodeAndBack(t *testing.T) {
	broker := testbroker.Embedded(t, t.TempDir())
	spans, quote := newRecorder(), eventbus.NewAddress[int, string]("quote")
	metrics, collect := prometheusOption(t)
	near := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))), spans.option(), metrics)
	far := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))), spans.option())

	const clients = 8
	var arrived sync.WaitGroup // so that all the traces are open at once
	arrived.Add(clients)
	testutil.Must(quote.Handle(far.Ctx, func(ctx context.Context, _ int) (string, error) {
		return future.BlockingUnordered(ctx, func(ctx context.Context) (string, error) {
			arrived.Done()
			arrived.Wait()
			return trace.SpanContextFromContext(ctx).TraceID().String(), nil
		}).Await(ctx)
	}))
	local := eventbus.NewAddress[int, string]("local")
	testutil.Must(local.Handle(near.Ctx, func(ctx context.Context, n int) (string, error) {
		return future.BlockingUnordered(ctx, func(ctx context.Context) (string, error) { return quote.Request(ctx, n) }).Await(ctx)
	}))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /quotes/{n}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, testutil.Must(local.Request(near.Ctx, testutil.Must(strconv.Atoi(r.PathValue("n"))))))
	})
	front := testutil.Must(server.ListenHTTP(near.Ctx, "127.0.0.1:0", mux))

	var running sync.WaitGroup
	for n := range clients {
		running.Go(func() {
			id := fmt.Sprintf("%032x", n+1)
			req := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://%v/quotes/%d", front.Addr(), n), nil))
			req.Header.Set("Traceparent", "00-"+id+"-00000000000000ff-01")
			response, err := http.DefaultClient.Do(req)
			testutil.Is(t, err, nil)
			if err == nil {
				testutil.Equal(t, string(testutil.Must(io.ReadAll(response.Body))), id)
				testutil.Is(t, response.Body.Close(), nil)
			}
		})
	}
	running.Wait()
	s := testutil.Must(inspect.Take(near.Ctx))
	testutil.Are(t, s.Servers, inspect.Server{Protocol: "http", Address: front.Addr().String(), Members: 1, Connections: s.Servers[0].Connections, Accepted: clients})
	testutil.Equal(t, s.Addresses[1], inspect.Address{Name: "quote", RemoteConsumers: 1, Sent: clients})
	testutil.Are(t, collect().values("vertigo_server_accepted_total", `network_protocol_name="http"`), clients)

	http.DefaultClient.CloseIdleConnections()
	testutil.OK(t, near.Close(t.Context()))
	testutil.OK(t, far.Close(t.Context()))
	testutil.Are(t, collect().values("http_server_request_duration_seconds_count", `http_route="/quotes/{n}"`, `http_response_status_code="200"`), clients)
	testutil.Are(t, spans.paths(), slices.Repeat([]string{
		"GET /quotes/{n} > request local > process local > blocking call > request quote > process quote > blocking call",
	}, clients)...)
}

func TestAMessageFromAnUntracedNodeBeginsATrace(t *testing.T) {
	broker := testbroker.Embedded(t, t.TempDir())
	spans, handled := newRecorder(), make(chan struct{})
	near := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))))
	far := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))), spans.option())
	testutil.Must(jobs.Consume(far.Ctx, func(eventbus.Event[int]) { close(handled) }))
	testutil.OK(t, jobs.Send(near.Ctx, 1))
	<-handled
	testutil.OK(t, errors.Join(near.Close(t.Context()), far.Close(t.Context())))
	testutil.Are(t, spans.paths(), "process jobs")
}
