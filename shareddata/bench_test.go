package shareddata_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// BenchmarkContendedLock has so many callers on each node, and the store on one JetStream server.
func BenchmarkContendedLock(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		for _, callers := range []int{1, 4} {
			b.Run(fmt.Sprintf("nodes=%d/callers=%d", nodes, callers), func(b *testing.B) {
				broker := testbroker.Start(b)
				var contexts []context.Context
				for range nodes {
					r := testutil.New(b, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))))
					defer func() { testutil.OK(b, r.Close(context.Background())) }()
					testutil.OK(b, mutex.Do(r.Ctx, nothing))
					contexts = append(contexts, r.Ctx)
				}
				var asked atomic.Int64
				var all sync.WaitGroup
				b.ResetTimer()
				for i := range callers * nodes {
					all.Go(func() {
						for asked.Add(1) <= int64(b.N) {
							testutil.OK(b, mutex.Do(contexts[i%nodes], nothing))
						}
					})
				}
				all.Wait()
				b.StopTimer()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "grants/s")
			})
		}
	}
}
