package main

import (
	"context"
	"errors"
	"log"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/shareddata"
)

// An order's number, modulo fates, decides what happens to it. The rest are plain.
const (
	tooDear = iota + 2
	rejected
	cancelled
	overlooked
	fates = 7
)

var orderNumbers = shareddata.NewCounter("order numbers")

func orderOf(number int) order {
	switch number % fates {
	case tooDear:
		return order{Item: "tea", Count: 50, Total: 200}
	case 0:
		return order{Item: "cocoa", Count: 2, Total: 18}
	}
	return order{Item: "tea", Count: 3, Total: 12}
}

// people plays the customers and the manager.
type people struct {
	out        *log.Logger
	orderEvery time.Duration
}

func (p *people) Start(ctx *vertigo.Context) error {
	// These runs go on by themselves. They are listed only to be approved and reported.
	for run, err := range fulfil.List(ctx, workflow.Running) {
		if err != nil {
			return err
		}
		number, err := strconv.Atoi(run.Key)
		if err != nil {
			return err
		}
		p.out.Printf("order %d: goes on from last time", number)
		p.spawn(ctx, func(ctx context.Context) error { return p.follow(ctx, number) })
	}
	ctx.Every(p.orderEvery, func() { p.spawn(ctx, p.place) })
	return nil
}

// spawn only logs an error, since an order that has been placed ends with or without its people.
func (p *people) spawn(ctx *vertigo.Context, task func(context.Context) error) {
	ctx.Spawn(func(open context.Context) error {
		err := task(open)
		if err != nil && open.Err() == nil {
			p.out.Print(err)
		}
		return nil
	})
}

func (p *people) place(ctx context.Context) error {
	number, err := orderNumbers.Add(ctx, 1)
	if err != nil {
		return err
	}
	o := orderOf(int(number))
	p.out.Printf("order %d: asks for %d of %s", number, o.Count, o.Item)
	err = fulfil.Start(ctx, strconv.Itoa(int(number)), o)
	if err != nil {
		return err
	}
	return p.follow(ctx, int(number))
}

// follow is safe to repeat.
func (p *people) follow(ctx context.Context, number int) error {
	key := strconv.Itoa(number)
	if number%fates != overlooked {
		err := approved.Send(ctx, key, number%fates != rejected, entity.ID("decision"))
		if err != nil && !errors.Is(err, workflow.ErrNotFound) { // it may have ended already
			return err
		}
	}
	if number%fates == cancelled {
		err := vertigo.Sleep(ctx, time.Duration(number%5)*latency/2) // at one step or another, or too late
		if err != nil {
			return err
		}
		err = fulfil.Cancel(ctx, key, "the customer thought better of it")
		if err != nil {
			return err
		}
	}
	tracking, err := fulfil.Await(ctx, key)
	switch {
	case err == nil:
		p.out.Printf("order %d: SHIPPED as %s", number, tracking)
	case ctx.Err() == nil:
		p.out.Printf("order %d: UNDONE: %v", number, err)
	}
	return nil
}
