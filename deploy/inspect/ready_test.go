package inspect_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// ailing is a store whose commits can fail or hang, while its reads work.
type ailing struct {
	storage.Backend
	isShared                     bool
	isFull, isHung, isRolledBack atomic.Bool
	commits                      atomic.Int32
}

var errFull = errors.New("no space left on device")

func (a *ailing) Traits() storage.Traits {
	return storage.Traits{Name: "ailing", Exclusive: !a.isShared}
}

func (a *ailing) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	a.commits.Add(1)
	for a.isHung.Load() && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	switch {
	case a.isFull.Load():
		return 0, errors.Join(storage.ErrRefused, errFull)
	case a.isRolledBack.Load():
		return 0, storage.ErrConflict
	}
	return a.Backend.Commit(ctx, writes)
}

func (a *ailing) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	found, err := a.Backend.Get(ctx, keys)
	for i := range found {
		if a.isRolledBack.Load() && keys[i].Partition == records.Writers.Partition {
			found[i].Version--
		}
	}
	return found, err
}

func runAiling(t *testing.T, shared bool, test func(*testing.T, *testutil.Runtime, *ailing, http.Handler)) {
	a := &ailing{Backend: storage.NewMemory(), isShared: shared}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.OK(t, inspect.Ready(r.Ctx))
		test(t, r, a, testutil.Must(inspect.Handler(r.Ctx)))
	}, vertigo.WithStore(storage.AsStore(a)))
}

func probe(t *testing.T, h http.Handler, name string, status int, says ...string) {
	t.Helper()
	answer := ask(h, http.MethodGet, "/any/path/"+name)
	testutil.Equal(t, answer.Code, status)
	testutil.Has(t, answer.Body.String(), says...)
}

func TestAnIdleNodeNoticesThatItsStoreTakesNoCommitsAndRecovers(t *testing.T) {
	for _, shared := range []bool{false, true} {
		runAiling(t, shared, func(t *testing.T, r *testutil.Runtime, a *ailing, h http.Handler) {
			time.Sleep(time.Minute)
			probe(t, h, "readyz", http.StatusOK, "ok")
			a.isFull.Store(true)
			time.Sleep(5 * time.Second)
			testutil.Is(t, inspect.Ready(r.Ctx), errFull)
			probe(t, h, "readyz", http.StatusServiceUnavailable, errFull.Error())
			probe(t, h, "livez", http.StatusOK)
			a.isFull.Store(false)
			time.Sleep(2 * time.Second)
			testutil.OK(t, inspect.Ready(r.Ctx))
		})
	}
}

func TestAStoreThatHangsIsNoticedAndHoldsUpNoLaterProbe(t *testing.T) {
	for _, shared := range []bool{false, true} {
		runAiling(t, shared, func(t *testing.T, r *testutil.Runtime, a *ailing, h http.Handler) {
			a.isHung.Store(true)
			began := time.Now()
			for inspect.Ready(r.Ctx) == nil && time.Since(began) < time.Minute {
				time.Sleep(100 * time.Millisecond)
			}
			testutil.Equal(t, time.Since(began) <= 5*time.Second, true)
			testutil.Takes(t, 0, func() { probe(t, h, "readyz", http.StatusServiceUnavailable, "no commit") })
			a.isHung.Store(false)
			time.Sleep(2 * time.Second)
			testutil.OK(t, inspect.Ready(r.Ctx))
		})
	}
}

func TestManyProbesCostOneCommitASecondAndNoneCostNothing(t *testing.T) {
	runAiling(t, false, func(t *testing.T, r *testutil.Runtime, a *ailing, _ http.Handler) {
		time.Sleep(time.Minute)
		testutil.Equal(t, a.commits.Swap(0), 1)
		var probers sync.WaitGroup
		for range 10 {
			probers.Go(func() {
				for range 100 {
					if err := inspect.Ready(r.Ctx); err != nil {
						t.Error(err)
					}
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
		probers.Wait()
		testutil.Equal(t, a.commits.Load(), 10)
	})
}

func TestAStoreThatHasLostCommitsCallsForARestart(t *testing.T) {
	runAiling(t, true, func(t *testing.T, _ *testutil.Runtime, a *ailing, h http.Handler) {
		time.Sleep(time.Minute)
		a.isRolledBack.Store(true)
		time.Sleep(5 * time.Second)
		probe(t, h, "readyz", http.StatusServiceUnavailable, "lost commits")
		probe(t, h, "livez", http.StatusServiceUnavailable, "lost commits")
	})
}

func TestADrainIsNotReadyButAliveAndEveryReasonIsNamed(t *testing.T) {
	runAiling(t, true, func(t *testing.T, r *testutil.Runtime, a *ailing, h http.Handler) {
		a.isFull.Store(true)
		time.Sleep(5 * time.Second)
		finish := make(chan struct{})
		testutil.OK(t, r.Ctx.Post(func() { <-finish }))
		closed := make(chan error)
		go func() { closed <- r.Close(context.Background()) }()
		synctest.Wait()
		probe(t, h, "readyz", http.StatusServiceUnavailable, "closing", errFull.Error())
		probe(t, h, "livez", http.StatusOK)
		close(finish)
		testutil.OK(t, <-closed)
		probe(t, h, "livez", http.StatusServiceUnavailable, "closed")
	})
}

type startFunc func(*vertigo.Context) error

func (f startFunc) Start(ctx *vertigo.Context) error { return f(ctx) }

func TestTheLauncherIsReadyOnceItHasDeployed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var node *vertigo.Context
		start := startFunc(func(ctx *vertigo.Context) error {
			node = ctx
			testutil.Says(t, inspect.Ready(ctx), "still starting")
			return nil
		})
		ctx, stop := context.WithCancel(t.Context())
		code := make(chan int)
		verticles := launcher.Verticles{"shop": func() vertigo.Verticle { return start }}
		go func() {
			code <- launcher.Run(ctx, []string{"run", "shop"}, verticles, launcher.Output(io.Discard, io.Discard))
		}()
		synctest.Wait()
		testutil.OK(t, inspect.Ready(node))
		stop()
		testutil.Equal(t, <-code, launcher.ExitClean)
		testutil.Says(t, inspect.Ready(node), "closing")
	})
}
