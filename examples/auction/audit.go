package main

import (
	"context"
	"iter"

	"github.com/vertigo/vertigo/actor/entity"
)

// books sets the wallets, the lots and the provider's statement side by side. They are read one entity at a time,
// so they balance once bidding has paused and the sends under way have arrived.
type books struct {
	Balanced bool `json:"balanced"`

	// From the wallets.
	Deposited int64 `json:"deposited"`
	Earned    int64 `json:"earned"`
	Available int64 `json:"available"`
	Held      int64 `json:"held"`

	// From the lots.
	Leading  int64 `json:"leading"`  // the best bids of those that are open
	Sold     int64 `json:"sold"`     // and of those that have closed
	Credited int64 `json:"credited"` // the part of that which went into wallets
	OpenLots int   `json:"open_lots"`
	Unpaid   int   `json:"unpaid_lots"`

	// From the provider.
	Paid int64 `json:"paid"`

	Stuck int `json:"stuck"` // sends and reminders whose last turn failed
}

func audit(ctx context.Context) (books, error) {
	var b books
	if err := visit(ctx, wallets, b.addWallet); err != nil {
		return books{}, err
	}
	if err := visit(ctx, lots, b.addLot); err != nil {
		return books{}, err
	}
	if err := visit(ctx, transfers, func(t transfer) { b.Paid += t.Amount }); err != nil {
		return books{}, err
	}
	for _, stuck := range []iter.Seq2[entity.Delivery, error]{wallets.Stuck(ctx), lots.Stuck(ctx)} {
		for _, err := range stuck {
			if err != nil {
				return books{}, err
			}
			b.Stuck++
		}
	}
	b.Balanced = b.Deposited+b.Earned == b.Available+b.Held+b.Paid && // no money was made or lost
		b.Held == b.Leading && // no hold is stranded
		b.Paid == b.Sold && b.Unpaid == 0 && // each sale was paid for once
		b.Earned == b.Credited && // and reached its seller once
		b.Stuck == 0
	return b, nil
}

func (b *books) addWallet(w wallet) {
	b.Deposited += w.Deposited
	b.Earned += w.Earned
	b.Available += w.Available
	for _, h := range w.Holds {
		b.Held += h.Amount
	}
}

func (b *books) addLot(l lot) {
	if !l.Closed {
		b.OpenLots++
		b.Leading += l.leading().Amount
		return
	}
	b.Sold += l.leading().Amount
	if l.Credited {
		b.Credited += l.leading().Amount
	}
	if len(l.Bids) > 0 && l.Payment == "" {
		b.Unpaid++
	}
}

// visit calls fn with the state of each stored entity of a kind.
func visit[S any](ctx context.Context, kind entity.Kind[S], fn func(S)) error {
	for key, err := range kind.Keys(ctx) {
		if err != nil {
			return err
		}
		state, _, err := kind.Get(ctx, key)
		if err != nil {
			return err
		}
		fn(state)
	}
	return nil
}
