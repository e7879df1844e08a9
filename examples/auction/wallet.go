package main

import (
	"net/http"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

// wallet is a bidder's money. Its key is the bidder's name.
type wallet struct {
	Deposited int64           `json:"deposited"` // in all
	Available int64           `json:"available"`
	Holds     map[string]hold `json:"holds,omitempty"` // by ID
}

// hold is money that is set aside for a bid.
type hold struct {
	Lot    string `json:"lot"`
	Amount int64  `json:"amount"`
}

// holdRef says where to find a hold.
type holdRef struct{ Wallet, ID string }

type credit struct {
	Amount int64 `json:"amount"`
}

const (
	maxHolds   = 500             // each may have a reminder, and an entity may have 1,000 of those
	checkAfter = 2 * time.Second // any time is safe: the check waits in the lot's queue behind the bid
)

var (
	wallets    = entity.NewKind[wallet]("wallet")
	deposit    = entity.NewMethod[credit, wallet](wallets, "deposit")
	placeHold  = entity.NewMethod[hold, holdRef](wallets, "hold")
	reviewHold = entity.NewMethod[string, none](wallets, "review")
	release    = entity.NewMethod[string, none](wallets, "release")
	capture    = entity.NewMethod[string, none](wallets, "capture")
)

func hostWallets(ctx *vertigo.Context) error {
	return wallets.Host(ctx,
		deposit.Handle(onDeposit),
		placeHold.Handle(onPlaceHold),
		reviewHold.Handle(onReviewHold),
		release.Handle(onRelease),
		capture.Handle(onCapture))
}

func onDeposit(t *entity.Turn[wallet], c credit) (wallet, error) {
	w := t.State
	if err := checkAmount(c.Amount); err != nil {
		return wallet{}, err
	}
	if c.Amount > maxAmount-w.Deposited {
		return wallet{}, refuse(http.StatusConflict, "a wallet may be given %d in all", maxAmount)
	}
	w.Deposited += c.Amount
	w.Available += c.Amount
	return *w, nil
}

// onPlaceHold is requested in a lot's turn, and stands even if that turn then fails or the process dies. So it
// sets a reminder to find out, which is committed with the hold.
func onPlaceHold(t *entity.Turn[wallet], h hold) (holdRef, error) {
	w := t.State
	switch {
	case h.Amount > w.Available:
		return holdRef{}, refuse(http.StatusPaymentRequired, "%s has only %d available", t.Key, w.Available)
	case len(w.Holds) >= maxHolds:
		return holdRef{}, refuse(http.StatusConflict, "%s already has %d bids standing", t.Key, maxHolds)
	case w.Holds == nil:
		w.Holds = map[string]hold{}
	}
	id := t.ID() // a bid that is tried again gets a new hold, since its last may be about to be released
	w.Available -= h.Amount
	w.Holds[id] = h
	return holdRef{t.Key, id}, reviewHold.Remind(t, id, time.Now().Add(checkAfter), id)
}

func onReviewHold(t *entity.Turn[wallet], id string) (none, error) {
	return none{}, checkHold.Send(t, t.State.Holds[id].Lot, holdRef{t.Key, id})
}

// onRelease does nothing if the hold has gone: a lot may release one both when it is outbid and when it is checked.
func onRelease(t *entity.Turn[wallet], id string) (none, error) {
	t.State.Available += removeHold(t, id).Amount
	return none{}, nil
}

// onCapture takes the money of a winning bid, and passes it to the lot.
func onCapture(t *entity.Turn[wallet], id string) (none, error) {
	h := removeHold(t, id)
	return none{}, paySeller.Send(t, h.Lot, h.Amount)
}

func removeHold(t *entity.Turn[wallet], id string) hold {
	h := t.State.Holds[id]
	delete(t.State.Holds, id)
	t.Forget(id)
	return h
}
