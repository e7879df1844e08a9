package shareddata_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testlink"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// threeNodes is a cluster in virtual time, whose reads of the store lag.
type threeNodes struct {
	network *testlink.Network
	links   [3]*testlink.Node
	nodes   [3]node
}

func inCluster(t *testing.T, test func(*testing.T, *threeNodes)) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		c := &threeNodes{network: testlink.New(1, time.Millisecond)}
		for i := range c.nodes {
			view := storetest.Shared(backend)
			c.links[i] = c.network.Add(strconv.Itoa(i), view)
			r := testutil.New(t, vertigo.WithCluster(c.links[i]))
			defer func() { testutil.OK(t, r.Close(context.Background())) }()
			c.nodes[i] = node{r, view}
			tokenOf(t, r.Ctx, mutex)
		}
		time.Sleep(2 * time.Second) // each has met the others
		test(t, c)
	})
}

// ask has a node wait for the lock, and gives the time of the grant.
func ask(t *testing.T, n node) <-chan time.Time {
	granted := make(chan time.Time, 1)
	go func() {
		tokenOf(t, n.Ctx, mutex)
		granted <- time.Now()
	}()
	time.Sleep(1100 * time.Millisecond)
	return granted
}

func TestTheNextHolderIsTold(t *testing.T) {
	inCluster(t, func(t *testing.T, c *threeNodes) {
		const grantsEach = 20
		const held = 30 * time.Millisecond
		var tokens testutil.List[uint64]
		var all sync.WaitGroup
		began := time.Now()
		for _, n := range c.nodes {
			all.Go(func() {
				for range grantsEach {
					testutil.OK(t, mutex.Do(n.Ctx, func(ctx context.Context, token uint64) error {
						tokens.Add(token)
						return vertigo.Sleep(ctx, held)
					}))
				}
			})
		}
		all.Wait()
		testutil.Are(t, tokens.All(), slices.Compact(slices.Sorted(slices.Values(tokens.All())))...)
		if free := time.Since(began)/(3*grantsEach) - held; free > 5*time.Millisecond {
			t.Errorf("the lock was free for %v of virtual time between two grants", free)
		}
		for _, n := range c.nodes {
			testutil.Equal(t, n.Dead.Len(), 0)
		}
	})
}

func TestANodeThatExpectsANoticeSeldomLooks(t *testing.T) {
	inCluster(t, func(t *testing.T, c *threeNodes) {
		_, _, release := hold(c.nodes[0].Ctx, mutex)
		granted := ask(t, c.nodes[1])
		before := len(c.nodes[1].store.Commits())
		time.Sleep(10 * time.Second)
		if commits := len(c.nodes[1].store.Commits()) - before; commits > 35 { // a look is one, as is each second's renewal
			t.Errorf("there were %d commits", commits)
		}
		release()
		<-granted
	})
}

func TestALostNoticeOnlyDelaysAGrant(t *testing.T) {
	inCluster(t, func(t *testing.T, c *threeNodes) {
		_, _, release := hold(c.nodes[0].Ctx, mutex)
		granted := ask(t, c.nodes[1])
		c.network.CutPair(c.links[0], c.links[1], true)
		release()
		released := time.Now()
		delay := (<-granted).Sub(released)
		c.network.CutPair(c.links[0], c.links[1], false)
		if delay < 10*time.Millisecond || delay > 500*time.Millisecond {
			t.Errorf("the grant came after %v", delay)
		}
	})
}

func TestAPlaceThatWasKeptForACallerThatGivesUpIsDropped(t *testing.T) {
	inCluster(t, func(t *testing.T, c *threeNodes) {
		first := c.nodes[0]
		_, _, release := hold(first.Ctx, mutex)
		granted := ask(t, c.nodes[1])
		ctx, giveUp := context.WithCancel(first.Ctx)
		go func() { testutil.Is(t, mutex.Do(ctx, nothing), context.Canceled) }()
		synctest.Wait()
		first.store.Next(func(_ []storage.Write, apply func() error) error {
			giveUp()
			return apply()
		})
		release()
		testutil.Equal(t, slices.Contains(first.lockRecord(t).GetWaiting(), first.leaseKey().ID), true)
		<-granted
		time.Sleep(100 * time.Millisecond)
		testutil.Are(t, first.lockRecord(t).GetWaiting())
	})
}

func TestBusyNodesTakeTurnsInStrictOrder(t *testing.T) {
	inCluster(t, func(t *testing.T, c *threeNodes) {
		const callers = 40
		var turns testutil.List[int]
		var all sync.WaitGroup
		for i, n := range c.nodes {
			for range callers {
				all.Go(func() {
					testutil.OK(t, mutex.Do(n.Ctx, func(ctx context.Context, _ uint64) error {
						turns.Add(i)
						return vertigo.Sleep(ctx, 15*time.Millisecond)
					}))
				})
			}
		}
		all.Wait()
		order := turns.All()
		for i := len(c.nodes); i < len(order); i++ {
			testutil.Equal(t, order[i], order[i-len(c.nodes)])
		}
	})
}
