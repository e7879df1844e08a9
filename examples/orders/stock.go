package main

import (
	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

// supply is how many of each item the shop began with.
var supply = map[string]int{"tea": 1_000_000, "cocoa": 3}

// The stock of an item is shared by all orders, so it is an entity. Its state is how many have been taken, and each
// method replies with that.
var (
	stock   = entity.NewKind[int]("stock")
	reserve = entity.NewMethod[int, int](stock, "reserve")
	release = entity.NewMethod[int, int](stock, "release")
)

func hostStock(ctx *vertigo.Context) error {
	return stock.Host(ctx,
		reserve.Handle(func(t *entity.Turn[int], count int) (int, error) {
			if *t.State+count > supply[t.Key] {
				return 0, &eventbus.Failure{Code: 409, Message: "out of " + t.Key}
			}
			*t.State += count
			return *t.State, nil
		}),
		release.Handle(func(t *entity.Turn[int], count int) (int, error) {
			*t.State -= count
			return *t.State, nil
		}))
}
