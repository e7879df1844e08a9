package main

import (
	"context"
	"fmt"
	"io"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

// entry is the opening of an order, or its closing.
type entry struct {
	Opened *order
	Closed *receipt
}

var trail = eventbus.NewTopic[entry]("orders.audit")

// audit prints how each order ends, and fails its Stop if one never did.
type audit struct {
	out                        io.Writer
	placed, confirmed, refused int
}

func (a *audit) Start(ctx *vertigo.Context) error {
	_, err := trail.Consume(ctx, func(e eventbus.Event[entry]) {
		r, outcome := e.Body().Closed, "refused"
		switch {
		case r == nil:
			a.placed++
			return
		case r.Confirmed:
			a.confirmed++
			outcome = "confirmed"
		default:
			a.refused++
		}
		fmt.Fprintf(a.out, "order %d, %d of %q: %s, %s\n", r.Order.ID, r.Order.Quantity, r.Order.Item, outcome, r.Note)
	})
	return err
}

func (a *audit) Stop(context.Context) error {
	open := a.placed - a.confirmed - a.refused
	fmt.Fprintf(a.out, "%d placed, %d confirmed, %d refused, %d open\n", a.placed, a.confirmed, a.refused, open)
	if open != 0 {
		return fmt.Errorf("%d orders never ended", open)
	}
	return nil
}
