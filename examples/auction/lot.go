package main

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

// lot is one thing for sale. Its key is its name.
type lot struct {
	Seller   string    `json:"seller"` // empty until it is opened
	Deadline time.Time `json:"deadline"`
	Bids     []bid     `json:"bids,omitempty"` // in rising order
	Hold     string    `json:"hold,omitempty"` // the ID of the leading bid's
	Closed   bool      `json:"closed"`
	Payment  string    `json:"payment,omitempty"`  // the provider's reference, once the seller is paid
	Credited bool      `json:"credited,omitempty"` // to the seller's wallet: an earlier version paid out of the house instead
}

// leading returns the highest bid, or the zero value.
func (l *lot) leading() bid {
	if len(l.Bids) == 0 {
		return bid{}
	}
	return l.Bids[len(l.Bids)-1]
}

type listing struct {
	Seller  string `json:"seller"`
	Seconds int    `json:"seconds"`
}

type bid struct {
	Bidder string `json:"bidder"`
	Amount int64  `json:"amount"`
}

// accepted is the reply to a bid. A lot's first is number 1.
type accepted struct {
	Number int `json:"number"`
}

const (
	maxBids    = 2000 // a state may have 512 KiB
	maxSeconds = 365 * 24 * 60 * 60
)

var (
	lots      = entity.NewKind[lot]("lot")
	openLot   = entity.NewMethod[listing, lot](lots, "open")
	placeBid  = entity.NewMethod[bid, accepted](lots, "bid")
	getLot    = entity.NewMethod[none, lot](lots, "get")
	checkHold = entity.NewMethod[holdRef, none](lots, "check")
	closeLot  = entity.NewMethod[none, none](lots, "close")
	paySeller = entity.NewMethod[int64, none](lots, "pay")

	errNoLot = refuse(http.StatusNotFound, "there is no such lot")
)

func hostLots(ctx *vertigo.Context) error {
	return lots.Host(ctx,
		openLot.Handle(onOpen),
		placeBid.Handle(onBid),
		getLot.View(onGetLot),
		checkHold.Handle(onCheckHold),
		closeLot.Handle(onClose),
		paySeller.Handle(onPaySeller),
		openLots.Maintain())
}

func onOpen(t *entity.Turn[lot], in listing) (lot, error) {
	l := t.State
	switch err := cmp.Or(checkName("a lot's name", t.Key), checkName(`"seller"`, in.Seller)); {
	case err != nil:
		return lot{}, err
	case in.Seconds < 1 || in.Seconds > maxSeconds:
		return lot{}, refuse(http.StatusBadRequest, `"seconds" must be from 1 to %d`, maxSeconds)
	case l.Seller != "":
		return lot{}, refuse(http.StatusConflict, "the lot exists already")
	}
	l.Seller, l.Deadline = in.Seller, time.Now().Add(time.Duration(in.Seconds)*time.Second)
	if err := countOpening.Send(t, "all", none{}); err != nil {
		return lot{}, err
	}
	return *l, closeLot.Remind(t, "deadline", l.Deadline, none{})
}

func onGetLot(t *entity.Turn[lot], _ none) (lot, error) {
	if t.State.Seller == "" {
		return lot{}, errNoLot
	}
	return *t.State, nil
}

func onBid(t *entity.Turn[lot], b bid) (accepted, error) {
	l, last := t.State, t.State.leading()
	switch err := cmp.Or(checkName(`"bidder"`, b.Bidder), checkAmount(b.Amount)); {
	case err != nil:
		return accepted{}, err
	case l.Seller == "":
		return accepted{}, errNoLot
	case l.Closed || !time.Now().Before(l.Deadline): // the reminder may be late
		return accepted{}, refuse(http.StatusConflict, "the lot has closed")
	case b.Bidder == l.Seller:
		return accepted{}, refuse(http.StatusForbidden, "a seller may not bid for their own lot")
	case b.Amount <= last.Amount:
		return accepted{}, refuse(http.StatusConflict, "a bid must be above %d", last.Amount)
	case len(l.Bids) >= maxBids:
		return accepted{}, refuse(http.StatusConflict, "a lot takes at most %d bids", maxBids)
	}

	l.Bids = append(l.Bids, b) // undone if the turn fails
	return accepted{Number: len(l.Bids)}, holdMoney(t, b, last)
}

// holdMoney backs the bid b in place of last. Other bids for the lot wait while it asks the wallet.
func holdMoney(t *entity.Turn[lot], b, last bid) error {
	if b.Bidder == last.Bidder { // a leader needs only the difference
		extra, err := placeHold.Request(t, b.Bidder, hold{Lot: t.Key, Amount: b.Amount - last.Amount})
		if err != nil {
			return err
		}
		// Sends keep their order, so this arrives before either hold is released or captured.
		return raiseHold.Send(t, b.Bidder, raise{ID: t.State.Hold, Extra: extra.ID})
	}
	held, err := placeHold.Request(t, b.Bidder, hold{Lot: t.Key, Amount: b.Amount})
	if err != nil {
		return err
	}
	beaten := t.State.Hold
	t.State.Hold = held.ID
	if beaten == "" {
		return nil
	}
	return release.Send(t, last.Bidder, beaten)
}

// onCheckHold frees the money of a bid whose turn was never committed.
func onCheckHold(t *entity.Turn[lot], h holdRef) (none, error) {
	if h.ID == t.State.Hold {
		return none{}, nil
	}
	return none{}, release.Send(t, h.Wallet, h.ID)
}

func onClose(t *entity.Turn[lot], _ none) (none, error) {
	l := t.State
	l.Closed = true
	if l.Hold == "" {
		return none{}, earn.Send(t, l.Seller, result{"unsold", t.Key, 0})
	}
	return none{}, capture.Send(t, l.leading().Bidder, l.Hold)
}

// onPaySeller has the provider move the price to the seller's account, and then credits their wallet. It is a send's turn, so
// it is tried until it commits. Every try has the same ID, by which the provider knows a payment that it has made already.
func onPaySeller(t *entity.Turn[lot], amount int64) (none, error) {
	if err := t.Sync(); err != nil {
		return none{}, err
	}
	// A real program would make an HTTP call here, with server.Transport.
	reference, err := makeTransfer.Request(t, t.ID(), payment{Lot: t.Key, To: t.State.Seller, Amount: amount})
	if err != nil {
		return none{}, fmt.Errorf("paying %s: %w", t.State.Seller, err)
	}
	t.State.Payment, t.State.Credited = reference, true
	return none{}, earn.Send(t, t.State.Seller, result{"sold", t.Key, amount})
}
