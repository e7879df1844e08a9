package actortest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/shareddata"
)

var (
	reserve = eventbus.NewAddress[string, bool]("reserve")
	charge  = eventbus.NewAddress[string, bool]("charge")
	sold    = eventbus.NewTopic[string]("sold")
)

// boxOffice sells seats to those who can pay.
type boxOffice struct{ seats int }

func (b *boxOffice) Start(ctx *vertigo.Context) error {
	_, err := reserve.Handle(ctx, func(handling context.Context, name string) (bool, error) {
		if b.seats == 0 {
			return false, nil
		}
		b.seats-- // before the wait, in which another request may come
		if paid, err := charge.Request(handling, name, eventbus.Timeout(10*time.Second)); !paid {
			b.seats++
			return false, err
		}
		return true, sold.Publish(ctx, name)
	})
	return err
}

// The kit needs a *testing.T, which an example does not have, so this one only declares its test.
func Example() {
	testASeatIsSold := func(t *testing.T) {
		actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
			actortest.Stub(k, charge, func(context.Context, string) (bool, error) { return true, nil })
			office := &boxOffice{seats: 1}
			k.Deploy(office)

			ok, err := reserve.Request(k.Context(), "Ada")
			k.Settle()
			if !ok || office.seats != 0 {
				t.Errorf("got %v and %v, with %d seats left", ok, err, office.seats)
			}
		})
	}
	_ = testASeatIsSold
}

func TestASilentBankFreesTheSeat(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		bank, office := actortest.NewProbe(k, charge), &boxOffice{seats: 1}
		k.Deploy(office)

		answer := reserve.RequestAsync(k.Context(), "Ada")
		bank.Next() // it could Reply or Fail, and stays silent
		k.Advance(10 * time.Second)

		if office.seats != 1 {
			t.Error("the seat is still held")
		}
		if _, err := answer.Await(k.Context()); !errors.Is(err, eventbus.ErrTimeout) {
			t.Errorf("got %v, want a timeout", err)
		}
	})
}

func TestTheLastSeatIsSoldOnce(t *testing.T) {
	actortest.Explore(t, 200, func(t *testing.T, k *actortest.Kit) {
		actortest.Stub(k, charge, func(context.Context, string) (bool, error) { return true, nil })
		sales := actortest.Record(k, sold)
		k.Deploy(&boxOffice{seats: 1})

		reserve.RequestAsync(k.Context(), "Ada")
		reserve.RequestAsync(k.Context(), "Grace")
		if buyers := sales.Bodies(); len(buyers) != 1 {
			t.Errorf("the seat went to %v", buyers)
		}
	})
}

func TestALostChargeFreesTheSeat(t *testing.T) {
	actortest.Explore(t, 20, func(t *testing.T, k *actortest.Kit) {
		actortest.Stub(k, charge, func(context.Context, string) (bool, error) { return true, nil })
		office := &boxOffice{seats: 1}
		k.Deploy(office)
		k.MayDrop(charge, 0.5)

		_, err := reserve.Request(k.Context(), "Ada")
		k.Settle()
		if failed, free := err != nil, office.seats == 1; failed != free {
			t.Errorf("got %v, with %d seats left", err, office.seats)
		}
	})
}

func TestACounterOutlastsAReboot(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		tickets := shareddata.NewCounter("tickets")
		if _, err := tickets.Add(k.Context(), 1); err != nil {
			t.Fatal(err)
		}
		k.Reboot()
		if n, err := tickets.Get(k.Context()); n != 1 {
			t.Errorf("got %d and %v, want 1", n, err)
		}
	})
}
