package shareddata_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

func TestLockIsFirstComeFirstServed(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		lock := shareddata.NewLock("l", opts...)
		_, last, release := hold(r.Ctx, lock)
		tokenOf(t, r.Ctx, shareddata.NewLock("other", opts...))
		var order []int // the lock guards it, and last
		var all sync.WaitGroup
		for i := range 20 {
			ctx, _ := r.Instance()
			all.Go(func() {
				r.In(ctx, func() {
					testutil.Equal(t, errMine, lock.Do(ctx, func(ctx context.Context, token uint64) error {
						testutil.OK(t, vertigo.Sleep(ctx, time.Second))
						testutil.Equal(t, token > last, true)
						order, last = append(order, i), token
						return errMine
					}))
				})
			})
			synctest.Wait()
		}
		testutil.Takes(t, 20*time.Second, func() {
			release()
			all.Wait()
		})
		testutil.Are(t, order, testutil.Count(20)...)
	})
}

func TestAWaiterThatGivesUpIsNeverGranted(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		lock := shareddata.NewLock("l", opts...)
		_, _, release := hold(r.Ctx, lock)
		err := lock.Do(testutil.Within(t, r.Ctx, time.Second), func(context.Context, uint64) error { return errMine })
		testutil.Is(t, err, context.DeadlineExceeded)
		release()
		testutil.Takes(t, 0, func() { tokenOf(t, r.Ctx, lock) })
	})
}

func TestLockIsNotReentrant(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		lock := shareddata.NewLock("l", opts...)
		ctx, cancel := context.WithCancel(r.Ctx)
		testutil.OK(t, lock.Do(ctx, func(held context.Context, _ uint64) error {
			defer cancel() // so that Do does not wait for the release
			testutil.Is(t, lock.Do(r.Ctx, nothing), shareddata.ErrReentrant)
			elsewhere := make(chan error)
			go func() { elsewhere <- lock.Do(held, nothing) }()
			testutil.Is(t, <-elsewhere, shareddata.ErrReentrant)
			return shareddata.NewLock("other", opts...).Do(held, nothing)
		}))
		tokenOf(t, r.Ctx, lock)
	})
}

func TestUndeployingTheHolderFreesTheLock(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		lock, ended := shareddata.NewLock("l", opts...), make(chan error)
		ctx, deployment := r.Instance()
		go func() {
			ended <- lock.Do(context.WithoutCancel(ctx), func(ctx context.Context, _ uint64) error {
				<-ctx.Done()
				return context.Cause(ctx)
			})
		}()
		synctest.Wait()
		testutil.OK(t, deployment.Undeploy(r.Ctx))
		testutil.Is(t, <-ended, vertigo.ErrClosed)
		tokenOf(t, r.Ctx, lock)
	})
}

func TestTheKitFindsNoRace(t *testing.T) {
	actortest.Explore(t, 30, func(t *testing.T, k *actortest.Kit) {
		m, lock := shareddata.NewMap[int]("m"), shareddata.NewLock("l")
		for range 3 {
			ctx := k.Runtime().NewContext()
			testutil.OK(t, ctx.Post(func() {
				testutil.OK(t, lock.Do(ctx, func(ctx context.Context, _ uint64) error {
					n, _, err := m.Get(ctx, "locked")
					return errors.Join(err, m.Put(ctx, "locked", n+1))
				}))
				testutil.Must(m.Update(ctx, "updated", increment))
			}))
		}
		k.Settle()
		holds(t, k.Context(), m, "locked", 3)
		holds(t, k.Context(), m, "updated", 3)
	})
}

func TestRebootsAndFailedCommitsLoseNothingAcknowledged(t *testing.T) {
	actortest.Explore(t, 40, func(t *testing.T, k *actortest.Kit) {
		k.MayFailCommits(0.2)
		var acknowledged, inDoubt atomic.Int64
		var tokens testutil.List[uint64]
		for life := range 3 {
			for range 3 {
				ctx := k.Runtime().NewContext()
				testutil.OK(t, ctx.Post(func() {
					_ = mutex.Do(ctx, func(ctx context.Context, token uint64) error { // it may fail on purpose
						tokens.Add(token)
						return nil
					})
					if _, err := numbers.Update(ctx, "k", increment); err == nil {
						acknowledged.Add(1)
					} else if errors.Is(err, shareddata.ErrOutcomeUnknown) {
						inDoubt.Add(1)
					}
				}))
			}
			if life > 0 {
				k.Settle()
			}
			k.Reboot()
		}
		k.MayFailCommits(0)
		n, _, err := numbers.Get(k.Context(), "k")
		testutil.OK(t, err)
		if extra := int64(n) - acknowledged.Load(); extra < 0 || extra > inDoubt.Load() {
			t.Errorf("it is %d, after %d updates and %d in doubt", n, acknowledged.Load(), inDoubt.Load())
		}
		all := append(tokens.All(), tokenOf(t, k.Context(), mutex))
		testutil.Are(t, all, slices.Compact(slices.Sorted(slices.Values(all)))...)
	})
}
