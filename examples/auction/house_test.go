package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func stateOf[S any](k *actortest.Kit, kind entity.Kind[S], key string) S {
	state, _, err := kind.Get(k.Context(), key)
	return must(state, err)
}

func deployHouse(k *actortest.Kit) {
	must(deploy.Func(k.Context(), hostProvider))
	must(deploy.Func(k.Context(), hostHouse))
}

func openShop(k *actortest.Kit) {
	deployHouse(k)
	stockShop(k)
}

// stockShop gives ada and bob 100 each, and puts a clock on sale for an hour.
func stockShop(k *actortest.Kit) {
	must(deposit.Request(k.Context(), "ada", credit{100}))
	must(deposit.Request(k.Context(), "bob", credit{100}))
	must(openLot.Request(k.Context(), "clock", listing{Seller: "grace", Seconds: 3600}))
}

func reboot(k *actortest.Kit) {
	k.Reboot()
	deployHouse(k)
}

func wantBooks(t *testing.T, k *actortest.Kit, want books) {
	t.Helper()
	if got := must(audit(k.Context())); got != want {
		t.Errorf("the books are\n%+v, want\n%+v", got, want)
	}
}

func TestRebootsAndFailedCommitsLoseNoBidAndNoMoney(t *testing.T) {
	actortest.Explore(t, 40, func(t *testing.T, k *actortest.Kit) {
		openShop(k)
		k.MayFailCommits(0.2)

		bids := []bid{{"ada", 1}, {"bob", 2}, {"bob", 3}, {"ada", 4}} // low, since each failed try holds its amount for a while
		for i, b := range bids {
			try := func() *future.Future[accepted] {
				return placeBid.RequestAsync(k.Context(), "clock", b, entity.ID(fmt.Sprint(i)))
			}
			interrupted := try()
			reboot(k)
			reply, err := interrupted.Await(k.Context())
			for err != nil && statusOf(err) == 0 {
				reply, err = try().Await(k.Context())
			}
			if err != nil || reply.Number != i+1 {
				t.Fatalf("%v got %v and %v, want number %d", b, reply, err, i+1)
			}
		}
		k.MayFailCommits(0)
		k.Advance(5 * time.Minute)
		wantBooks(t, k, books{Balanced: true, Deposited: 200, Available: 196, Held: 4, Leading: 4, OpenLots: 1})

		deadline := stateOf(k, lots, "clock").Deadline
		k.MayFailCommits(0.2)
		if err := vertigo.Sleep(k.Context(), time.Until(deadline)); err != nil {
			t.Fatal(err)
		}
		for range 4 { // amid the close, the capture and the payment
			reboot(k)
		}
		k.Advance(5 * time.Minute)
		k.MayFailCommits(0)
		wantBooks(t, k, books{Balanced: true, Deposited: 200, Earned: 4, Available: 200, Sold: 4, Credited: 4, Paid: 4})
		if got := stateOf(k, lots, "clock").Bids; !slices.Equal(got, bids) {
			t.Errorf("the lot has %v, want %v", got, bids)
		}
	})
}

func TestMoneyBacksOneBidAtATime(t *testing.T) {
	actortest.Explore(t, 30, func(t *testing.T, k *actortest.Kit) {
		openShop(k)
		must(openLot.Request(k.Context(), "vase", listing{Seller: "grace", Seconds: 3600}))
		placeBid.RequestAsync(k.Context(), "clock", bid{"ada", 70})
		placeBid.RequestAsync(k.Context(), "vase", bid{"ada", 70})
		k.Advance(2 * time.Hour)
		wantBooks(t, k, books{Balanced: true, Deposited: 200, Earned: 70, Available: 200, Sold: 70, Credited: 70, Paid: 70})
	})
}

func TestALeaderRaisesWithTheDifferenceAndAllLearnTheResult(t *testing.T) {
	actortest.Explore(t, 30, func(t *testing.T, k *actortest.Kit) {
		openShop(k)
		must(openLot.Request(k.Context(), "vase", listing{Seller: "grace", Seconds: 60}))
		for _, b := range []bid{{"ada", 60}, {"ada", 70}, {"bob", 80}, {"bob", 90}, {"bob", 100}} {
			must(placeBid.Request(k.Context(), "clock", b))
		}
		reboot(k)
		k.Advance(2 * time.Hour)
		wantBooks(t, k, books{Balanced: true, Deposited: 200, Earned: 100, Available: 200, Sold: 100, Credited: 100, Paid: 100})
		for name, want := range map[string][]result{
			"ada":   {{"refunded", "clock", 70}},
			"bob":   {{"won", "clock", 100}},
			"grace": {{"sold", "clock", 100}, {"unsold", "vase", 0}},
		} {
			if got := stateOf(k, wallets, name).Results; !slices.Equal(got, want) {
				t.Errorf("%s has the results %v, want %v", name, got, want)
			}
		}
	})
}

func TestAHoldWithNoBidIsSeenByTheAuditAndThenReleased(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		openShop(k)
		must(placeHold.Request(k.Context(), "ada", hold{Lot: "clock", Amount: 30}))
		reboot(k)
		wantBooks(t, k, books{Deposited: 200, Available: 170, Held: 30, OpenLots: 1})
		k.Advance(checkAfter)
		wantBooks(t, k, books{Balanced: true, Deposited: 200, Available: 200, OpenLots: 1})
	})
}

func TestASellerIsPaidOnceThoughTheProvidersAnswersAreLost(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		calls, lost := map[string]int{}, errors.New("the connection was reset")
		actortest.StubMethod(k, makeTransfer, func(key string, _ payment) (string, error) {
			calls[key]++
			return "receipt", lost
		})
		must(deploy.Func(k.Context(), hostHouse))
		stockShop(k)
		must(placeBid.Request(k.Context(), "clock", bid{"ada", 60}))
		k.Advance(time.Hour + time.Second)
		wantBooks(t, k, books{Deposited: 200, Available: 140, Sold: 60, Unpaid: 1, Stuck: 1})

		k.Reboot()
		lost = nil
		must(deploy.Func(k.Context(), hostHouse))
		k.Advance(time.Minute)
		if tries := slices.Collect(maps.Values(calls)); len(tries) != 1 || tries[0] < 2 {
			t.Errorf("the provider had the calls %v, want several with one key", calls)
		}
		if got := stateOf(k, wallets, "grace").Available; got != 60 {
			t.Errorf("the seller has %d, want 60", got)
		}
	})
}
