package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	jobs  = eventbus.NewTopic[int]("jobs")
	price = eventbus.NewAddress[int, int]("price")
)

// scrape is the lines that Prometheus would read.
type scrape []string

func prometheusOption(t *testing.T) (vertigo.Option, func() scrape) {
	registry := prometheus.NewRegistry()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(testutil.Must(otelprom.New(otelprom.WithRegisterer(registry)))))
	return vertigo.WithMeterProvider(provider), func() scrape {
		w := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		testutil.Equal(t, w.Code, http.StatusOK)
		return strings.Split(w.Body.String(), "\n")
	}
}

// values returns those of the series with that name and all of the labels.
func (s scrape) values(name string, labels ...string) (values []float64) {
	for _, line := range s {
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(line, l) }) {
			values = append(values, testutil.Must(strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)))
		}
	}
	return values
}

func TestPrometheusSeesLoopsPoolsAddressesAndTimers(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance(deploy.Pool("db", 1))
		testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { time.Sleep(time.Second) }, eventbus.Capacity(2)))
		testutil.Must(price.Handle(ctx, func(ctx context.Context, n int) (int, error) { return n, vertigo.Sleep(ctx, time.Second) }))
		testutil.Must(price.Request(r.Ctx, 1))
		testutil.Is(t, testutil.Err(price.Request(r.Ctx, 1, eventbus.Timeout(time.Millisecond))), eventbus.ErrTimeout)
		for range 2 {
			future.Blocking(ctx, func(context.Context) (int, error) { time.Sleep(3 * time.Second); return 0, nil })
			testutil.OK(t, jobs.Send(r.Ctx, 1))
		}
		testutil.Is(t, jobs.Send(r.Ctx, 1), eventbus.ErrFull)
		ctx.After(time.Second, func() { panic("late") })
		ctx.Every(time.Hour, func() {})
		ctx.After(time.Hour, func() {}).Stop()
		synctest.Wait()
		s := collect()
		testutil.Are(t, s.values("vertigo_address_backlog", `messaging_destination_name="jobs"`), 2)
		testutil.Are(t, s.values("vertigo_loop_queued", `vertigo_loop_name="loop-0"`), 2)
		testutil.Are(t, s.values("vertigo_pool_running", `vertigo_pool_name="db"`), 1)
		testutil.Are(t, s.values("vertigo_timer_active"), 2)

		time.Sleep(time.Minute)
		s = collect()
		testutil.Are(t, s.values("messaging_client_sent_messages_total", `"jobs"`, `messaging_system_name="vertigo"`), 2)
		testutil.Are(t, s.values("messaging_client_consumed_messages_total", `"jobs"`), 2)
		testutil.Are(t, s.values("vertigo_address_refused_total", `"jobs"`), 1)
		testutil.Are(t, s.values("messaging_client_operation_duration_seconds_sum", `"price"`, `error_type="timeout"`), 0.001)
		testutil.Equal(t, slices.Max(s.values("messaging_client_operation_duration_seconds_sum", `"price"`)), 1)
		testutil.Are(t, s.values("vertigo_pool_wait_duration_seconds_sum", `"db"`), 3)
		testutil.Are(t, s.values("vertigo_pool_run_duration_seconds_sum", `"db"`), 6)
		testutil.Are(t, s.values("vertigo_loop_busy_time_seconds_total"), 2)
		testutil.Are(t, s.values("vertigo_timer_delay_seconds_sum"), 1)
		testutil.Are(t, s.values("vertigo_timer_active"), 1)
		testutil.Are(t, s.values("vertigo_panics_total"), 1)
		testutil.Are(t, s.values("vertigo_instances"), 1)

		testutil.OK(t, r.Close(t.Context()))
		s = collect()
		testutil.Are(t, s.values("messaging_client_consumed_messages_total", `"jobs"`), 2)
		testutil.Are(t, s.values("vertigo_timer_active"), 0)
		testutil.Are(t, s.values("vertigo_instances"))
	}, metrics, vertigo.WithEventLoops(1))
}

func TestAddressLabelsAreCappedAndCountersNeverFall(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		use := func(name string, times int) {
			topic := eventbus.NewTopic[int](name)
			consumer := testutil.Must(topic.Consume(r.Ctx, func(eventbus.Event[int]) {}))
			for range times {
				testutil.OK(t, topic.Send(r.Ctx, 1))
			}
			synctest.Wait()
			testutil.OK(t, consumer.Close())
		}
		const sent = "messaging_client_sent_messages_total"
		use("rare", 1)
		use("busy", 10)
		use("not \xff\"text\"\n", 5)
		testutil.Are(t, collect().values(sent, `"_OTHER"`), 1)
		for i := range 2000 {
			use(fmt.Sprint("visitor.", i), 1)
		}
		use("busy", 1)
		s := collect()
		testutil.Equal(t, len(s.values(sent)), 3)
		testutil.Are(t, s.values(sent, `"busy"`), 11)
		testutil.Are(t, s.values(sent, `"not `), 5)
		testutil.Are(t, s.values(sent, `"_OTHER"`), 2001)
	}, metrics, vertigo.WithAddressLabels(2))
}

func TestBadOptionsAreRefused(t *testing.T) {
	testutil.Says(t, testutil.Err(vertigo.New(vertigo.WithMeterProvider(nil))), "meter provider")
	testutil.Says(t, testutil.Err(vertigo.New(vertigo.WithTracerProvider(nil))), "tracer provider")
	testutil.Says(t, testutil.Err(vertigo.New(vertigo.WithAddressLabels(0))), "address labels")
}
