package storeclient_test

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// slowDone submits a write whose callback does not return until resume.
func (f fixture) slowDone(chain *storeclient.Chain, then func(error)) (resume func()) {
	resumed := make(chan struct{})
	f.Submit(&storeclient.Change{Chain: chain, Writes: []storage.Write{put("slow", "")}, Done: func(err error) {
		<-resumed
		then(err)
	}})
	synctest.Wait()
	return func() { close(resumed) }
}

func TestASlowCallbackHoldsUpNoCommitAndIsNotOvertaken(t *testing.T) {
	for name, took := range map[string]time.Duration{"with nothing queued": 0, "with more queued": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			runOnBoth(t, func(t *testing.T, f fixture) {
				var order testutil.List[int]
				f.store.Next(storetest.Slow(took))
				resume := f.slowDone(nil, func(error) { order.Add(0) })
				for i := 1; i <= 3; i++ {
					f.Submit(&storeclient.Change{Writes: []storage.Write{put("a", strconv.Itoa(i))}, Done: func(error) { order.Add(i) }})
					time.Sleep(10 * time.Millisecond)
					testutil.Equal(t, f.value("a"), strconv.Itoa(i))
				}
				testutil.Are(t, order.All())
				resume()
				synctest.Wait()
				testutil.Are(t, order.All(), 0, 1, 2, 3)
			})
		})
	}
}

func TestAChainBreaksBeforeItsFailureIsTold(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		chain := &storeclient.Chain{Lease: f.Lease()}
		f.store.Next(refuse)
		resume := f.slowDone(chain, func(error) {})
		next := f.submit(chain, put("a", "built on the refused change"))
		synctest.Wait()
		resume()
		testutil.Is(t, <-next, storage.ErrRefused)
		testutil.Equal(t, f.record("a").Found, false)
	})
}

func TestCloseWaitsForTheCallbacksOfAcceptedChanges(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		var errs testutil.List[error]
		resume := f.slowDone(nil, func(err error) { errs.Add(errors.Join(err, f.Lease().Context.Err())) })
		time.AfterFunc(100*time.Millisecond, resume)
		testutil.OK(t, f.rt.Close(ctx))
		testutil.Are(t, errs.All(), nil)
	})
}

func TestAPlainChangeIsToldBeforeTheConflictsOfItsGroupAreSettled(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		resume := f.stall()
		f.store.Next(storetest.Pass, storetest.Pass, storetest.Slow(time.Minute))
		stale := f.submit(nil, put("stall", "").If(0))
		fresh := f.submit(nil, put("fresh", "").If(0))
		plain := f.submit(nil, put("plain", ""))
		resume()
		testutil.Takes(t, 0, func() {
			testutil.OK(t, <-plain)
			testutil.Is(t, <-stale, storage.ErrConflict)
		})
		testutil.Takes(t, time.Minute, func() { testutil.OK(t, <-fresh) })
	})
}
