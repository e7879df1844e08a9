package main

import (
	"context"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

// This file stands in for a payment provider. It has an entity for each idempotency key, so it remembers them across
// restarts. It is reached by a request, which like a call to a real provider is not undone with its caller's turn.

type payment struct {
	Lot    string `json:"lot"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

// transfer is the provider's record of one key.
type transfer struct {
	payment
	Reference string `json:"reference"`
	Calls     int    `json:"calls"` // only the first paid
}

var (
	transfers    = entity.NewKind[transfer]("provider.transfer")
	makeTransfer = entity.NewMethod[payment, string](transfers, "make")
)

func hostProvider(ctx *vertigo.Context) error {
	return transfers.Host(ctx, makeTransfer.Handle(func(t *entity.Turn[transfer], p payment) (string, error) {
		t.State.Calls++
		if t.State.Calls == 1 {
			t.State.payment, t.State.Reference = p, t.ID()
		}
		return t.State.Reference, nil
	}))
}

// statement lists every payment that the provider has made.
func statement(ctx context.Context) ([]transfer, error) {
	made := []transfer{}
	err := visit(ctx, transfers, func(t transfer) { made = append(made, t) })
	return made, err
}
