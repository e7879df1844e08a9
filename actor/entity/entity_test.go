package entity_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

type account struct{ Balance int }

type payment struct {
	To     string
	Amount int
	After  time.Duration
}

var (
	accounts = entity.NewKind[account]("account")
	deposit  = entity.NewMethod[int, int](accounts, "deposit")
	pay      = entity.NewMethod[payment, int](accounts, "pay")
	balance  = entity.NewMethod[struct{}, int](accounts, "balance")

	errOverdrawn = errors.New("overdrawn")
)

func hostAccounts(ctx *vertigo.Context) error {
	return accounts.Host(ctx,
		deposit.Handle(func(t *entity.Turn[account], n int) (int, error) {
			t.State.Balance += n
			return t.State.Balance, nil
		}),
		pay.Handle(func(t *entity.Turn[account], p payment) (int, error) {
			if p.After > 0 {
				return t.State.Balance, pay.Remind(t, "later", time.Now().Add(p.After), payment{To: p.To, Amount: p.Amount})
			}
			err := deposit.Send(t, p.To, p.Amount)
			t.State.Balance -= p.Amount
			if t.State.Balance < 0 {
				err = errOverdrawn
			}
			return t.State.Balance, err
		}),
		balance.View(func(t *entity.Turn[account], _ struct{}) (int, error) { return t.State.Balance, nil }))
}

func balances(r *testutil.Runtime, keys ...string) (all []int) {
	synctest.Wait()
	for _, key := range keys {
		all = append(all, testutil.Must(balance.Request(r.Ctx, key, struct{}{})))
	}
	return all
}

func TestStateSendsAndRemindersOutliveTheRuntime(t *testing.T) {
	kept := vertigo.WithStore(store.Memory())
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		d := r.Deploy(hostAccounts, deploy.Instances(3))
		for range 2 {
			testutil.Equal(t, testutil.Must(deposit.Request(r.Ctx, "ada", 100, entity.ID("once"))), 100)
		}
		testutil.Must(pay.Request(r.Ctx, "ada", payment{To: "bob", Amount: 30}))
		testutil.Is(t, testutil.Err(pay.Request(r.Ctx, "ada", payment{To: "bob", Amount: 500})), errOverdrawn)
		testutil.Must(pay.Request(r.Ctx, "ada", payment{To: "cy", Amount: 5, After: time.Hour}))
		testutil.Are(t, balances(r, "ada", "bob", "cy"), 70, 30, 0)

		testutil.OK(t, d.Undeploy(context.Background()))
		testutil.Is(t, testutil.Err(balance.Request(r.Ctx, "ada", struct{}{})), eventbus.ErrNoHandlers)
		testutil.OK(t, deposit.Send(r.Ctx, "bob", 1))
		testutil.OK(t, r.Close(context.Background()))
	}, kept)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(hostAccounts)
		time.Sleep(time.Hour - time.Second)
		testutil.Are(t, balances(r, "ada", "bob", "cy"), 70, 31, 0)
		time.Sleep(time.Second)
		testutil.Are(t, balances(r, "ada", "bob", "cy"), 65, 31, 5)
	}, kept)
}
