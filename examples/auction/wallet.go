package main

import (
	"cmp"
	"net/http"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

// wallet is a person's money. Its key is their name.
type wallet struct {
	funds
	Earned  int64    `json:"earned,omitempty"`  // from sales, in all
	Results []result `json:"results,omitempty"` // the latest first
}

// funds is also the reply to a deposit.
type funds struct {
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

// raise says to add the hold Extra to the hold ID.
type raise struct{ ID, Extra string }

// result is what became of a bid or a lot.
type result struct {
	What   string `json:"what"` // refunded, won, sold or unsold
	Lot    string `json:"lot"`
	Amount int64  `json:"amount"`
}

type credit struct {
	Amount int64 `json:"amount"`
}

const (
	maxResults = 5
	maxHolds   = 500             // each may have a reminder, and an entity may have 1,000 of those
	checkAfter = 2 * time.Second // any time is safe: the check waits in the lot's queue behind the bid
)

var (
	wallets    = entity.NewKind[wallet]("wallet")
	deposit    = entity.NewMethod[credit, funds](wallets, "deposit")
	getWallet  = entity.NewMethod[none, wallet](wallets, "get")
	placeHold  = entity.NewMethod[hold, holdRef](wallets, "hold")
	reviewHold = entity.NewMethod[string, none](wallets, "review")
	raiseHold  = entity.NewMethod[raise, none](wallets, "raise")
	release    = entity.NewMethod[string, none](wallets, "release")
	capture    = entity.NewMethod[string, none](wallets, "capture")
	earn       = entity.NewMethod[result, none](wallets, "earn")
)

func hostWallets(ctx *vertigo.Context) error {
	return wallets.Host(ctx,
		deposit.Handle(onDeposit),
		getWallet.View(func(t *entity.Turn[wallet], _ none) (wallet, error) { return *t.State, nil }),
		placeHold.Handle(onPlaceHold),
		reviewHold.Handle(onReviewHold),
		raiseHold.Handle(onRaiseHold),
		release.Handle(onRelease),
		capture.Handle(onCapture),
		earn.Handle(onEarn))
}

func onDeposit(t *entity.Turn[wallet], c credit) (funds, error) {
	w := t.State
	if err := cmp.Or(checkName("a wallet's name", t.Key), checkAmount(c.Amount)); err != nil {
		return funds{}, err
	}
	if c.Amount > maxAmount-w.Deposited {
		return funds{}, refuse(http.StatusConflict, "a wallet may be given %d in all", maxAmount)
	}
	w.Deposited += c.Amount
	w.Available += c.Amount
	return w.funds, nil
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

func onRaiseHold(t *entity.Turn[wallet], r raise) (none, error) {
	h := t.State.Holds[r.ID]
	h.Amount += removeHold(t, r.Extra).Amount
	t.State.Holds[r.ID] = h
	return none{}, nil
}

// onRelease does nothing if the hold has gone: a lot may release one both when it is outbid and when it is checked.
func onRelease(t *entity.Turn[wallet], id string) (none, error) {
	h := removeHold(t, id)
	t.State.Available += h.Amount
	if h.Amount > 0 && !t.State.bidsFor(h.Lot) { // else it was a failed try's, and is no news
		t.State.note(result{"refunded", h.Lot, h.Amount})
	}
	return none{}, nil
}

// onCapture takes the money of a winning bid, and passes it to the lot.
func onCapture(t *entity.Turn[wallet], id string) (none, error) {
	h := removeHold(t, id)
	t.State.note(result{"won", h.Lot, h.Amount})
	return none{}, paySeller.Send(t, h.Lot, h.Amount)
}

// onEarn gives a seller what a lot has fetched, which may be nothing.
func onEarn(t *entity.Turn[wallet], r result) (none, error) {
	t.State.Earned += r.Amount
	t.State.Available += r.Amount
	t.State.note(r)
	return none{}, nil
}

func (w *wallet) note(r result) {
	w.Results = append([]result{r}, w.Results[:min(len(w.Results), maxResults-1)]...)
}

func (w *wallet) bidsFor(lot string) bool {
	for _, h := range w.Holds {
		if h.Lot == lot {
			return true
		}
	}
	return false
}

func removeHold(t *entity.Turn[wallet], id string) hold {
	h := t.State.Holds[id]
	delete(t.State.Holds, id)
	t.Forget(id)
	return h
}
