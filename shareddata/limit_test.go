//go:build !race

// The race detector makes this many goroutines too costly.

package shareddata_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

func TestWaitingLinesAreBounded(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		refused := func(call func() error) int64 {
			var all sync.WaitGroup
			var count atomic.Int64
			for range 1<<16 + 3 {
				all.Go(func() {
					if errors.Is(call(), shareddata.ErrBusy) {
						count.Add(1)
					}
				})
			}
			all.Wait()
			return count.Load()
		}
		counter, lock := shareddata.NewCounter("c"), shareddata.NewLock("l", shareddata.Local())
		n.store.Next(storetest.Slow(time.Second))
		testutil.Equal(t, refused(func() error { return testutil.Err(counter.Add(n.Ctx, 1)) }), 3)
		testutil.Equal(t, testutil.Must(counter.Get(n.Ctx)), 1<<16)

		_, _, release := hold(n.Ctx, lock)
		time.AfterFunc(time.Second, release)
		testutil.Equal(t, refused(func() error { return lock.Do(n.Ctx, nothing) }), 3)
	})
}
