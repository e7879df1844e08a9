package main

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
)

// openLots lists the lots that take bids, with the one that ends soonest first. It is written with each lot's turn.
var openLots = entity.NewIndex(lots, "by-deadline", func(l lot) (group string, order int64) {
	if l.Closed {
		return "", 0
	}
	return "open", l.Deadline.UnixMilli()
})

// An index cannot be watched, but an entity can. This one counts the lots as they open, so a page knows when to list anew.
var (
	openings     = entity.NewKind[int]("openings")
	countOpening = entity.NewMethod[none, none](openings, "count")
)

func onCountOpening(t *entity.Turn[int], _ none) (none, error) {
	*t.State++
	return none{}, nil
}

// price is a lot as the page shows it.
type price struct {
	Lot      string    `json:"lot"`
	Leading  bid       `json:"leading"`
	Deadline time.Time `json:"deadline"`
	Closed   bool      `json:"closed"`
	Seller   string    `json:"seller"`
}

func priceOf(name string, l lot) price {
	return price{name, l.leading(), l.Deadline, l.Closed, l.Seller}
}

const pageSize = 20

// catalog is one page of the open lots.
type catalog struct {
	Lots []price `json:"lots"`
	Next string  `json:"next,omitempty"` // the ?after= of the next page, if there is one
}

func listLots(ctx context.Context, after string) (catalog, error) {
	page, last := catalog{Lots: []price{}}, ""
	for entry, err := range openLots.List(ctx, "open", entity.After(after)) {
		if err != nil {
			return catalog{}, err
		}
		if len(page.Lots) == pageSize {
			page.Next = last
			break
		}
		page.Lots = append(page.Lots, priceOf(entry.Key, entry.State))
		last = entry.Cursor
	}
	return page, nil
}
