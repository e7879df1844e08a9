package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
)

// config is described in shop.yaml.
type config struct {
	Listen       string
	OrderEvery   int
	Orders       int
	CrashOneIn   int
	ReplaceAfter int
	StockTake    int
	Stock        map[string]int
}

func configOf(ctx *vertigo.Context) (config, error) {
	c := config{Listen: "localhost:8080", OrderEvery: 20, CrashOneIn: 25, ReplaceAfter: 3000}
	if err := ctx.Config(&c); err != nil {
		return c, err
	}
	if c.Stock == nil {
		c.Stock = map[string]int{"tea": 400, "coffee": 400, "cocoa": 20}
	}
	if min(c.OrderEvery, c.Orders, c.CrashOneIn, c.ReplaceAfter, c.StockTake) < 0 || len(c.Stock) == 0 {
		return c, errors.New("the configuration needs some stock, and no negative number")
	}
	return c, nil
}

// shop deploys the other verticles as its children.
type shop struct {
	out io.Writer
}

func (s *shop) Start(ctx *vertigo.Context) error {
	c, err := configOf(ctx)
	if err != nil {
		return err
	}
	if _, err := deploy.Verticle(ctx, func() *audit { return &audit{out: s.out} }, deploy.Worker()); err != nil {
		return err
	}
	if _, err := deploy.Verticle(ctx, func() *stock { return &stock{left: c.Stock, stockTake: time.Duration(c.StockTake) * time.Millisecond} }); err != nil {
		return err
	}
	payments, err := deploy.Verticle(ctx, func() *payment { return &payment{"Shaky Pay", c.CrashOneIn} },
		deploy.Instances(2), deploy.Supervise(actor.Restart(10, time.Second)))
	if err != nil {
		return err
	}
	if _, err := deploy.Verticle(ctx, func() *intake { return &intake{} }); err != nil {
		return err
	}
	if c.Listen != "" {
		if _, err := deploy.Verticle(ctx, func() *front { return &front{c.Listen} }); err != nil {
			return err
		}
	}

	ctx.After(time.Duration(c.ReplaceAfter)*time.Millisecond, func() {
		steadier := func() *payment { return &payment{"Steady Pay", 10 * c.CrashOneIn} }
		if err := deploy.Replace(ctx, payments, steadier); err != nil {
			ctx.Logger().Warn("the payment provider was not replaced", "error", err)
		}
	})
	if c.OrderEvery > 0 {
		ctx.Spawn(func(open context.Context) error { return playCustomers(ctx, open, c) })
	}
	return nil
}

// playCustomers places orders until the shop stops, or closes it once the configured number have ended.
func playCustomers(ctx *vertigo.Context, open context.Context, c config) error {
	items := slices.Sorted(maps.Keys(c.Stock))
	var receipts []*future.Future[receipt]
	for n := 0; c.Orders == 0 || n < c.Orders; n++ {
		if err := vertigo.Sleep(open, time.Duration(c.OrderEvery)*time.Millisecond); err != nil {
			return err
		}
		o := order{Item: items[n%len(items)], Quantity: 1 + n%2}
		if c.Orders > 0 {
			receipts = append(receipts, place.RequestAsync(ctx, o))
		} else if err := place.SendWait(open, o); err != nil {
			return err
		}
	}
	defer deploy.StopSelf(ctx)
	_, err := future.All(receipts...).Await(open)
	return err
}
