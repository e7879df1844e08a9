package main

import (
	"context"
	"maps"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

var (
	reserve = eventbus.NewAddress[order, bool]("stock.reserve")
	release = eventbus.NewTopic[order]("stock.release")
)

const stockTakeEvery = 20 * time.Second

// stock knows what is left. It never waits between a check and a change, so it cannot oversell.
type stock struct {
	left      map[string]int
	stockTake time.Duration
}

func (s *stock) Start(ctx *vertigo.Context) error {
	s.left = maps.Clone(s.left)
	if s.stockTake > 0 {
		ctx.Every(stockTakeEvery, s.takeStock)
	}
	if _, err := release.Consume(ctx, func(e eventbus.Event[order]) { s.left[e.Body().Item] += e.Body().Quantity }); err != nil {
		return err
	}
	_, err := reserve.Handle(ctx, func(_ context.Context, o order) (bool, error) {
		if o.Quantity < 1 || s.left[o.Item] < o.Quantity {
			return false, nil
		}
		s.left[o.Item] -= o.Quantity
		return true, nil
	})
	return err
}

// takeStock blocks its loop, which a verticle must not do. It is here to be found on the live page.
func (s *stock) takeStock() { time.Sleep(s.stockTake) }
