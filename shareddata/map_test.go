package shareddata_test

import (
	"context"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

func TestMapKeepsValuesByNameAndKey(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m, odd := shareddata.NewMap[string]("m", opts...), "\x00\xff.*"
		writer, deployment := r.Instance()
		lacks(t, r.Ctx, m, "a")
		testutil.OK(t, m.Put(writer, "a", "one"))
		testutil.OK(t, m.Put(writer, odd, ""))
		testutil.OK(t, deployment.Undeploy(r.Ctx))
		holds(t, r.Ctx, shareddata.NewMap[string]("m", opts...), "a", "one")
		holds(t, r.Ctx, m, odd, "")
		lacks(t, r.Ctx, shareddata.NewMap[string]("other", opts...), "a")

		for _, v := range []string{"first", "second"} {
			actual, stored, err := m.PutIfAbsent(r.Ctx, "b", v)
			testutil.OK(t, err)
			testutil.Equal(t, actual, "first")
			testutil.Equal(t, stored, v == "first")
		}
		testutil.Are(t, keysOf(r.Ctx, m), odd, "a", "b")
		for key, err := range m.Keys(r.Ctx) {
			testutil.OK(t, m.Delete(r.Ctx, testutil.Must(key, err)))
		}
		testutil.OK(t, m.Delete(r.Ctx, "a"))
		testutil.Are(t, keysOf(r.Ctx, m))
	})
}

func TestValuesAreCopied(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m, mine := shareddata.NewMap[[]int]("m", opts...), []int{1}
		testutil.OK(t, m.Put(r.Ctx, "k", mine))
		mine[0] = 2
		got, _, _ := m.Get(r.Ctx, "k")
		got[0] = 3
		_, err := m.Update(r.Ctx, "k", func(old []int, _ bool) ([]int, error) {
			old[0] = 4
			return old, errMine
		})
		testutil.Equal(t, err, errMine)
		got, _, _ = m.Get(r.Ctx, "k")
		testutil.Are(t, got, 1)

		messages, message := shareddata.NewMap[*wrapperspb.Int64Value]("messages", opts...), wrapperspb.Int64(5)
		testutil.OK(t, messages.Put(r.Ctx, "k", message))
		message.Value = 6
		message, _, _ = messages.Get(r.Ctx, "k")
		testutil.Equal(t, message.GetValue(), 5)
	})
}

func TestOnlyALocalMapTakesWhatJSONWouldLose(t *testing.T) {
	type point struct {
		x    float64
		when time.Time
	}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		local, p := shareddata.NewMap[point]("m", shareddata.Local()), point{math.Inf(1), time.Now()}
		testutil.OK(t, local.Put(r.Ctx, "k", p))
		holds(t, r.Ctx, local, "k", p)
		lacks(t, r.Ctx, shareddata.NewMap[int]("m"), "k")
		testutil.Says(t, shareddata.NewMap[point]("m").Put(r.Ctx, "k", p), "point.x (unexported)")
		testutil.Says(t, shareddata.NewMap[*point]("m", shareddata.Local()).Put(r.Ctx, "k", &p), "point.x (unexported)")
		testutil.Says(t, shareddata.NewMap[string]("m").Put(r.Ctx, "k", "\xff"), "UTF-8")
	})
}

func TestAValueOfAnotherTypeFailsItsKeyAlone(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m := shareddata.NewMap[int]("m", opts...)
		testutil.OK(t, shareddata.NewMap[string]("m", opts...).Put(r.Ctx, "k", "text"))
		_, _, err := m.Get(r.Ctx, "k")
		testutil.Is(t, err, shareddata.ErrSchema)
		testutil.Is(t, testutil.Err(m.Update(r.Ctx, "k", increment)), shareddata.ErrSchema)
		testutil.Equal(t, testutil.Must(m.Update(r.Ctx, "other", increment)), 1)
		testutil.OK(t, m.Put(r.Ctx, "k", 7))
		holds(t, r.Ctx, m, "k", 7)
	})
}

func TestEntriesExpireExactly(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m, second := shareddata.NewMap[int]("m", opts...), shareddata.TTL(time.Second)
		for _, key := range []string{"gone", "kept", "cleared", "renewed"} {
			testutil.OK(t, m.Put(r.Ctx, key, 1, second))
		}
		testutil.OK(t, m.Put(r.Ctx, "for ever", 1, shareddata.TTL(math.MaxInt64)))
		testutil.Must(m.Update(r.Ctx, "window", increment, second, shareddata.KeepTTL()))
		time.Sleep(time.Second - 1)
		holds(t, r.Ctx, m, "gone", 1)
		testutil.Equal(t, testutil.Must(m.Update(r.Ctx, "window", increment, second, shareddata.KeepTTL())), 2)
		testutil.OK(t, m.Put(r.Ctx, "kept", 2, shareddata.KeepTTL()))
		testutil.OK(t, m.Put(r.Ctx, "cleared", 2))
		testutil.OK(t, m.Put(r.Ctx, "renewed", 2, second))
		time.Sleep(time.Nanosecond)
		lacks(t, r.Ctx, m, "gone")
		testutil.Are(t, keysOf(r.Ctx, m), "cleared", "for ever", "renewed")
		_, stored, _ := m.PutIfAbsent(r.Ctx, "gone", 3)
		testutil.Equal(t, stored, true)
		testutil.Equal(t, testutil.Must(m.Update(r.Ctx, "kept", increment, shareddata.KeepTTL())), 1)
		time.Sleep(time.Hour)
		testutil.Are(t, keysOf(r.Ctx, m), "cleared", "for ever", "gone", "kept")
	})
}

func TestUpdatesOfOneKeyEachRunOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m := shareddata.NewMap[int]("m", opts...)
		var calls atomic.Int64
		together(r, 300, func(ctx context.Context, _ int) {
			testutil.Must(m.Update(ctx, "k", func(old int, _ bool) (int, error) {
				calls.Add(1)
				return old + 1, vertigo.Sleep(ctx, time.Millisecond)
			}))
		})
		holds(t, r.Ctx, m, "k", 300)
		testutil.Equal(t, calls.Load(), 300)
	})
}

func TestSlowUpdatesAllGetThrough(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m := shareddata.NewMap[int]("m", opts...)
		var calls atomic.Int64
		together(r, 50, func(ctx context.Context, _ int) {
			testutil.Must(m.Update(ctx, "k", func(old int, _ bool) (int, error) {
				calls.Add(1)
				return old + 1, vertigo.Sleep(ctx, 3*time.Second)
			}))
		})
		holds(t, r.Ctx, m, "k", 50)
		testutil.Equal(t, calls.Load() <= 150, true)
	})
}

func TestAChangeThatWaitsHoldsUpWritesBriefly(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m, proceed, result := shareddata.NewMap[int]("m", opts...), make(chan struct{}), make(chan int)
		go func() {
			result <- testutil.Must(m.Update(r.Ctx, "k", func(old int, _ bool) (int, error) {
				<-proceed
				return old + 1, nil
			}))
		}()
		synctest.Wait()
		testutil.Takes(t, 0, func() { lacks(t, r.Ctx, m, "k") })
		testutil.Takes(t, 0, func() { testutil.OK(t, m.Put(r.Ctx, "other", 1)) })
		testutil.Takes(t, 250*time.Millisecond, func() { testutil.OK(t, m.Put(r.Ctx, "k", 10)) })
		close(proceed)
		testutil.Equal(t, <-result, 11)
	})
}

func TestAChangeThatCallsBackIn(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m := shareddata.NewMap[int]("m", opts...)
		together(r, 1, func(ctx context.Context, _ int) {
			testutil.Must(m.Update(ctx, "k", func(int, bool) (int, error) {
				lacks(t, ctx, m, "k")
				testutil.Is(t, m.Put(ctx, "k", 2), shareddata.ErrReentrant)
				testutil.Is(t, m.Delete(ctx, "k"), shareddata.ErrReentrant)
				testutil.Is(t, testutil.Err(m.Update(ctx, "k", increment)), shareddata.ErrReentrant)
				return m.Update(ctx, "other", increment)
			}))
		})
		holds(t, r.Ctx, m, "k", 1)

		_, err := m.Update(r.Ctx, "k", func(int, bool) (int, error) { // by way of another goroutine
			done := make(chan error)
			go func() { done <- testutil.Err(m.Update(r.Ctx, "k", increment)) }()
			return 0, <-done
		})
		testutil.Is(t, err, shareddata.ErrBusy)
	})
}

func TestAFunctionThatPanicsOrExitsFreesWhatItHeld(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m, lock := shareddata.NewMap[int]("m", opts...), shareddata.NewLock("l", opts...)
		for i, end := range []func(){func() { panic("oops") }, runtime.Goexit} {
			ctx, _ := r.Instance()
			r.In(ctx, func() {
				_ = lock.Do(ctx, func(ctx context.Context, _ uint64) error { // it does not return
					return testutil.Err(m.Update(ctx, "k", func(int, bool) (int, error) {
						end()
						return 100, nil
					}))
				})
			})
			testutil.Takes(t, 0, func() {
				testutil.Equal(t, testutil.Must(m.Update(r.Ctx, "k", increment)), i+1)
				tokenOf(t, r.Ctx, lock)
			})
		}
		synctest.Wait()
		testutil.Equal(t, r.Panics.Len(), 2)
	})
}

func TestBadInputIsRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m, long := shareddata.NewMap[string](strings.Repeat("n", 256), opts...), strings.Repeat("k", 512)
		testutil.OK(t, m.Put(r.Ctx, long, strings.Repeat("v", 512<<10-2)))
		testutil.Says(t, m.Put(r.Ctx, "k", strings.Repeat("v", 512<<10+1)), "512 KiB")
		testutil.Says(t, m.Put(r.Ctx, long+"k", ""), "1 to 512 bytes, not 513")
		testutil.Says(t, m.Delete(r.Ctx, ""), "1 to 512 bytes, not 0")
		testutil.Says(t, m.Put(r.Ctx, "k", "", shareddata.TTL(0)), "positive")
		testutil.Says(t, m.Put(r.Ctx, "k", "", nil), "option is nil")
		testutil.Says(t, testutil.Err(m.Update(r.Ctx, "k", nil)), "function is nil")
		testutil.Says(t, m.Put(context.Background(), "k", ""), "no runtime")
		testutil.Says(t, shareddata.Map[int]{}.Put(r.Ctx, "k", 1), "1 to 256 bytes, not 0")
		testutil.Says(t, testutil.Err(shareddata.NewCounter(long, opts...).Get(r.Ctx)), "1 to 256 bytes, not 512")
		testutil.Says(t, shareddata.NewLock("l", nil).Do(r.Ctx, nothing), "option is nil")
		testutil.Says(t, shareddata.NewLock("l", opts...).Do(r.Ctx, nil), "function is nil")
		testutil.Is(t, m.Put(testutil.Within(t, r.Ctx, 0), "k", ""), context.DeadlineExceeded)
		testutil.Are(t, keysOf(r.Ctx, m), long)

		testutil.OK(t, r.Close(context.Background()))
		testutil.Is(t, m.Put(r.Ctx, "k", ""), vertigo.ErrClosed)
		var errs []error
		for _, err := range m.Keys(r.Ctx) {
			errs = append(errs, err)
		}
		testutil.Is(t, errs[0], vertigo.ErrClosed)
	})
}

func TestKeysOfALargeMap(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		m := shareddata.NewMap[int]("m", opts...)
		together(r, 300, func(ctx context.Context, i int) { testutil.OK(t, m.Put(ctx, strconv.Itoa(i), i)) })
		testutil.Equal(t, len(keysOf(r.Ctx, m)), 300)
		for _, err := range m.Keys(r.Ctx) { // a loop may leave early
			testutil.OK(t, err)
			break
		}
	})
}
