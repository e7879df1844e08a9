//go:build unix

package jetstore_test

import (
	"log/slog"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	sums = entity.NewKind[int](home.Name)
	add  = entity.NewMethod[int, int](sums, "add")
)

type adder struct{}

func (*adder) Start(ctx *vertigo.Context) error {
	return sums.Host(ctx, add.Handle(func(t *entity.Turn[int], n int) (int, error) {
		*t.State += n
		return *t.State, nil
	}))
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testutil.OK(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkIdleCluster measures three nodes that host a kind and are not called, each with its embedded server.
// Run it with -benchtime 20x, which is as many seconds.
func BenchmarkIdleCluster(b *testing.B) {
	servers := startServers(b, 3)
	conn := connect(b, servers[0].URL())
	s := namedStore(b, conn, "default", 3)
	backend, stored := s.open(), 0
	for _, server := range servers {
		node := testutil.Must(cluster.Connect(server.URL()))
		rt := testutil.Must(vertigo.New(vertigo.WithCluster(node), vertigo.WithLogger(slog.New(slog.DiscardHandler))))
		b.Cleanup(func() { testutil.OK(b, rt.Close(ctx)) })
		testutil.Must(deploy.Verticle(rt.Context(), func() *adder { return &adder{} }))
		testutil.Must(add.Request(rt.Context(), "first", 1))
	}
	for _, count := range []int{0, 1_000_000} {
		b.Run("keys="+strconv.Itoa(count), func(b *testing.B) {
			for stored < count {
				writes := make([]storage.Write, 1000)
				for i := range writes {
					writes[i] = storage.Put(key(strconv.Itoa(stored)), make([]byte, 64))
					writes[i].Key.Shard = uint16(stored % 128)
					stored++
				}
				testutil.Must(commit(backend, writes...))
			}
			time.Sleep(15 * time.Second) // for the servers to drop their caches
			debug.FreeOSMemory()         // or the runtime would, while it is measured
			before := processorTime(b)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(100*(processorTime(b)-before).Seconds()/b.Elapsed().Seconds()/3, "%core/node")
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/3e6, "MB/node")
		})
	}
}
