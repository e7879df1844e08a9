package telemetry

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
	"github.com/vertigo/vertigo/server"
)

const refused = "vertigo_address_refused_total"

func refuse(t *testing.T, r *testutil.Runtime, name string) {
	testutil.Is(t, eventbus.NewTopic[int](name).Send(r.Ctx, 1), eventbus.ErrNoHandlers)
}

func TestAServersCountsOutlastIt(t *testing.T) {
	metrics, collect := prometheusOption(t)
	r := testutil.New(t, metrics)
	s := testutil.Must(server.ListenTCP(r.Ctx, "127.0.0.1:0", func(net.Conn) {}))
	testutil.Are(t, collect().values("vertigo_server_refused_total", s.Addr().String(), `"tcp"`), 0)
	conn := testutil.Must(net.Dial("tcp", s.Addr().String()))
	testutil.Must(io.ReadAll(conn))
	testutil.OK(t, conn.Close())
	testutil.OK(t, r.Close(t.Context()))
	testutil.Are(t, collect().values("vertigo_server_accepted_total", s.Addr().String(), `"tcp"`), 1)
}

func TestAPoolsRejectionsOutlastIt(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for round := range 2 {
			open, closed := testutil.Must(scheduler.OpenPool(r.Ctx, "db", 1)), testutil.Must(scheduler.OpenPool(r.Ctx, "db", 1))
			testutil.OK(t, closed.Close())
			testutil.Is(t, closed.Submit(func() {}), scheduler.ErrPoolClosed)
			testutil.Are(t, collect().values("vertigo_pool_rejected_total", `"db"`), float64(round+1))
			testutil.OK(t, open.Close())
			testutil.Are(t, collect().values("vertigo_pool_rejected_total", `"db"`), float64(round+1))
		}
	}, metrics)
}

func TestASharedProvidersCountersDoNotFallWhenOneRuntimeCloses(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		other := testutil.New(t, metrics)
		refuse(t, r, "nobody")
		refuse(t, other, "nobody")
		testutil.OK(t, other.Close(t.Context()))
		for range 3 {
			testutil.Are(t, collect().values(refused, `"nobody"`), 2)
			synctest.Wait()
		}
	}, metrics)
}

func TestNamesThatReadAlikeDoNotShareALabel(t *testing.T) {
	for _, name := range []func(int) string{
		func(i int) string { return fmt.Sprint(strings.Repeat("x", 300), i) },
		func(i int) string { return string([]byte{'x', 0x80 + byte(i/64), 0x80 + byte(i%64)}) },
	} {
		metrics, collect := prometheusOption(t)
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			refuse(t, r, name(0))
			collect()
			for i := range 2000 {
				refuse(t, r, name(i+1))
			}
			testutil.Are(t, collect().values(refused, `name="x`), 1)
			testutil.Equal(t, len(testutil.Must(inspect.Take(r.Ctx)).Addresses), 1+1024+1) // the labelled, the latest, the rest
		}, metrics)
	}
}

func TestLabelledAddressesDoNotCrowdOutTheLatest(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for i := range 3000 {
			refuse(t, r, fmt.Sprint("gone.", i))
			if i == 199 {
				collect()
			}
		}
		testutil.Equal(t, len(testutil.Must(inspect.Take(r.Ctx)).Addresses), 200+1024+1)
	}, metrics, vertigo.WithAddressLabels(200))
}
