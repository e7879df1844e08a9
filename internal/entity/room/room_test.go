package room_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestRoomIsGrantedInOrder(t *testing.T) {
	var gate room.Gate
	var later []func()
	var order []string
	gate.Init(10, func(fn func()) { later = append(later, fn) })
	take := func(name string, amount int64) bool {
		return gate.Take(amount, func() { order = append(order, name) }) == nil
	}
	give := func(amount int64) []string {
		gate.Give(amount)
		for _, fn := range later {
			fn()
		}
		later = nil
		return order
	}
	testutil.Equal(t, take("first", 6), true)
	testutil.Equal(t, take("huge", 20), false)
	testutil.Equal(t, take("small", 1), false)
	testutil.Equal(t, gate.TryTake(2, 7), false)
	testutil.Equal(t, gate.TryTake(1, 7), true)
	testutil.Are(t, give(6))
	testutil.Are(t, give(1), "huge")
	testutil.Are(t, give(20), "huge", "small")
	testutil.Equal(t, gate.Used(), 1)
}

func TestNobodyIsLeftWaitingAndTheLimitHolds(t *testing.T) {
	var gate room.Gate
	var inside atomic.Int64
	var users sync.WaitGroup
	gate.Init(3, func(fn func()) { go fn() })
	for range 8 {
		users.Go(func() {
			for range 2000 {
				granted := make(chan struct{})
				if gate.Take(1, func() { close(granted) }) != nil {
					<-granted
				}
				testutil.Equal(t, inside.Add(1) <= 3, true)
				inside.Add(-1)
				gate.Give(1)
			}
		})
	}
	users.Wait()
	testutil.Equal(t, gate.Used(), 0)
}

func TestARequestCanBeForcedOrGivenUp(t *testing.T) {
	var gate room.Gate
	var granted testutil.List[string]
	gate.Init(1, func(fn func()) { fn() })
	testutil.OK(t, gate.Wait(t.Context(), 1))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	testutil.Is(t, gate.Wait(ended, 1), context.Canceled)
	request := gate.Take(5, func() { granted.Add("forced") })
	request.Force()
	request.Force()
	gate.Give(1)
	testutil.Are(t, granted.All(), "forced")
	testutil.Equal(t, gate.Used(), 5)
}
