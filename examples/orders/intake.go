package main

import (
	"context"
	"errors"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

type order struct {
	ID       int    `json:"id"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
}

// receipt is how an order ended.
type receipt struct {
	Order     order  `json:"order"`
	Confirmed bool   `json:"confirmed"`
	Note      string `json:"note"` // who took the payment, or why it was refused
}

var place = eventbus.NewAddress[order, receipt]("orders.place")

// intake takes each order through stock and payment. While one waits, it starts on the next.
type intake struct {
	ctx    *vertigo.Context
	lastID int
}

func (in *intake) Start(ctx *vertigo.Context) error {
	in.ctx = ctx
	_, err := place.Handle(ctx, in.take)
	return err
}

// take uses the verticle's context, not the request's, so that a customer who leaves cannot cut an order in half.
func (in *intake) take(_ context.Context, o order) (receipt, error) {
	in.lastID++
	o.ID = in.lastID
	if err := trail.SendWait(in.ctx, entry{Opened: &o}); err != nil {
		return receipt{}, err
	}
	r, err := in.settle(o)
	return r, errors.Join(err, trail.SendWait(in.ctx, entry{Closed: &r}))
}

func (in *intake) settle(o order) (receipt, error) {
	if reserved, err := reserve.Request(in.ctx, o); err != nil {
		return receipt{o, false, "the stock could not be checked"}, nil //nolint:nilerr // a refusal is an outcome
	} else if !reserved {
		return receipt{o, false, "out of stock"}, nil
	}
	provider, err := charge.Request(in.ctx, o)
	if err != nil {
		return receipt{o, false, "the payment failed"}, release.SendWait(in.ctx, o)
	}
	return receipt{o, true, "paid with " + provider}, nil
}
