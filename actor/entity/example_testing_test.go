package entity_test

// The first test of docs/entities.md, which goes on from example_test.go.

import (
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
)

func TestASaleCountsOnceThroughACrash(t *testing.T) {
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(&boxOffice{})
		sellSeats.RequestAsync(k.Context(), "hamlet", 2, entity.ID("order-7"))
		k.Reboot() // like kill -9, at a different point in each of the 100 runs
		k.Deploy(&boxOffice{})

		left, err := sellSeats.Request(k.Context(), "hamlet", 2, entity.ID("order-7"))
		if err != nil || left != 98 {
			t.Errorf("got %d and %v, want 98", left, err)
		}
	})
}
