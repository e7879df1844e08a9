package room_test

import (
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
		return gate.Take(amount, func() { order = append(order, name) })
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
				if !gate.Take(1, func() { close(granted) }) {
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
