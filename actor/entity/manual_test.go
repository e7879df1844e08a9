package entity_test

// The code of docs/entities.md, which goes on from example_test.go.

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type booking struct{ Claim, Receipt string }

type seatClaim struct {
	ID, Booking, Show string
	Seats             int
}

var (
	claimSeats  = entity.NewMethod[seatClaim, string](shows, "claim")
	reviewClaim = entity.NewMethod[seatClaim, struct{}](shows, "review")
	returnSeats = entity.NewMethod[int, struct{}](shows, "return")
	seatsSold   = entity.NewMethod[struct{}, int](shows, "sold")

	bookings   = entity.NewKind[booking]("booking")
	bookSeats  = entity.NewMethod[seatClaim, struct{}](bookings, "book")
	checkClaim = entity.NewMethod[seatClaim, struct{}](bookings, "check")
	chargeCard = entity.NewMethod[int, struct{}](bookings, "charge")
)

func onBookSeats(t *entity.Turn[booking], c seatClaim) (_ struct{}, err error) {
	if t.State.Claim != "" {
		return struct{}{}, &eventbus.Failure{Code: 409, Message: "booked already"}
	}
	c.Booking = t.Key
	if t.State.Claim, err = claimSeats.Request(t, c.Show, c); err != nil { // stands, whatever becomes of this turn
		return struct{}{}, err
	}
	return struct{}{}, chargeCard.Send(t, t.Key, 20*c.Seats) // stands only if this turn does
}

func onClaimSeats(t *entity.Turn[show], c seatClaim) (string, error) {
	if _, err := onSellSeats(t, c.Seats); err != nil {
		return "", err
	}
	c.ID = t.ID()
	return c.ID, reviewClaim.Remind(t, c.ID, time.Now().Add(5*time.Second), c)
}

func onReviewClaim(t *entity.Turn[show], c seatClaim) (struct{}, error) {
	return struct{}{}, checkClaim.Send(t, c.Booking, c)
}

func onCheckClaim(t *entity.Turn[booking], c seatClaim) (struct{}, error) {
	if t.State.Claim == c.ID {
		return struct{}{}, nil
	}
	return struct{}{}, returnSeats.Send(t, c.Show, c.Seats)
}

type theatre struct {
	charge func(ctx context.Context, idempotencyKey string, amount int) (receipt string, err error)
}

func (h *theatre) onChargeCard(t *entity.Turn[booking], amount int) (_ struct{}, err error) {
	if err := t.Sync(); err != nil {
		return struct{}{}, err
	}
	t.State.Receipt, err = future.BlockingUnordered(t, func(ctx context.Context) (string, error) {
		return h.charge(ctx, t.ID(), amount)
	}).Await(t)
	return struct{}{}, err
}

func (h *theatre) Start(ctx *vertigo.Context) error {
	return errors.Join(
		bookings.Host(ctx, bookSeats.Handle(onBookSeats), checkClaim.Handle(onCheckClaim), chargeCard.Handle(h.onChargeCard)),
		shows.Host(ctx, claimSeats.Handle(onClaimSeats), reviewClaim.Handle(onReviewClaim),
			returnSeats.Handle(func(t *entity.Turn[show], seats int) (struct{}, error) {
				t.State.Sold -= seats
				return struct{}{}, nil
			}),
			seatsSold.View(func(t *entity.Turn[show], _ struct{}) (int, error) { return t.State.Sold, nil })))
}

func retryParkedBookings(ctx context.Context) error {
	for d, err := range bookings.Stuck(ctx) {
		if err == nil && d.Parked {
			err = d.Retry(ctx) // or d.Drop(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cardCharges has the amount for each idempotency key.
type cardCharges map[string]int

func (c cardCharges) charge(_ context.Context, key string, amount int) (string, error) {
	c[key] = amount
	return "receipt " + key, nil
}

func TestABookingCountsOnceThroughACrash(t *testing.T) {
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		charges, order := cardCharges{}, seatClaim{Show: "hamlet", Seats: 2}
		k.Deploy(&theatre{charges.charge})
		k.MayFailCommits(0.2)
		bookSeats.RequestAsync(k.Context(), "ada", order, entity.ID("order-7"))

		k.Reboot()
		k.MayFailCommits(0)
		k.Deploy(&theatre{charges.charge})
		if _, err := bookSeats.Request(k.Context(), "ada", order, entity.ID("order-7")); err != nil {
			t.Fatal(err)
		}
		k.Advance(time.Minute)
		if sold, err := seatsSold.Request(k.Context(), "hamlet", struct{}{}); sold != 2 || len(charges) != 1 {
			t.Errorf("%d seats are sold (%v), with the charges %v", sold, err, charges)
		}
	})
}

func TestADeclinedCardIsParkedUntilItIsRetried(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		charges, h := cardCharges{}, &theatre{func(context.Context, string, int) (string, error) {
			return "", &eventbus.Failure{Code: 402, Message: "declined"}
		}}
		k.Deploy(h)
		testutil.Must(bookSeats.Request(k.Context(), "ada", seatClaim{Show: "hamlet", Seats: 2}))
		k.Settle()
		h.charge = charges.charge
		k.Advance(time.Hour)
		testutil.Equal(t, len(charges), 0)
		testutil.OK(t, retryParkedBookings(k.Context()))
		k.Settle()
		testutil.Equal(t, len(charges), 1)
	})
}

func TestAShowOfTheOldTypeIsUpgraded(t *testing.T) {
	type show struct{ Stalls, Balcony int }
	shows := entity.NewKind[show]("show")
	read := entity.NewMethod[struct{}, show](shows, "read")
	version1 := entity.Schema(1, func(from int, encoded []byte) (show, error) {
		var old struct{ Sold int } // version 0
		err := json.Unmarshal(encoded, &old)
		return show{Stalls: old.Sold}, err
	})

	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(&boxOffice{})
		testutil.Must(sellSeats.Request(k.Context(), "hamlet", 2))
		k.Reboot()
		testutil.Must(deploy.Func(k.Context(), func(ctx *vertigo.Context) error {
			return shows.Host(ctx, version1, read.View(func(t *entity.Turn[show], _ struct{}) (show, error) { return *t.State, nil }))
		}))
		testutil.Equal(t, testutil.Must(read.Request(k.Context(), "hamlet", struct{}{})), show{Stalls: 2})
	})
}

func TestVisitsAreForgottenAfterAQuietMinute(t *testing.T) {
	visitors := entity.NewVolatileKind[int]("visitor")
	visit := entity.NewMethod[struct{}, int](visitors, "visit")
	start := func(ctx *vertigo.Context) error {
		return visitors.Host(ctx, entity.IdleAfter(time.Minute), visit.Handle(func(t *entity.Turn[int], _ struct{}) (int, error) {
			*t.State++
			return *t.State, nil
		}))
	}

	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		testutil.Must(deploy.Func(k.Context(), start))
		var counts []int
		for _, pause := range []time.Duration{0, time.Second, 2 * time.Minute} {
			k.Advance(pause)
			counts = append(counts, testutil.Must(visit.Request(k.Context(), "ada", struct{}{})))
		}
		testutil.Are(t, counts, 1, 2, 1)
	})
}
