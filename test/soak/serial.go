package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
)

var inTurn = eventbus.NewAddress[*ticket, *ticket]("in-turn")

// serial is deployed with deploy.Serial. Its handler, timer and posted tasks all wait in the middle of a change.
type serial struct {
	counts   *accounting
	changing bool
}

func (s *serial) Start(ctx *vertigo.Context) error {
	ctx.Every(20*time.Millisecond, timed(s.counts, ctx, func() error { return s.change(ctx, true) }))
	_, err := inTurn.Handle(ctx, func(_ context.Context, t *ticket) (*ticket, error) {
		s.counts.settle(t, handled)
		if t.waits {
			s.counts.fault(ctx.Post(func() { s.counts.fault(s.change(ctx, true)) }))
		}
		return t, s.change(ctx, t.number%2 == 0)
	})
	return err
}

// change ends in a blocking call. The turn lasts until that has returned, even if it is not awaited.
func (s *serial) change(ctx *vertigo.Context, awaits bool) (err error) {
	if s.changing {
		s.counts.fault(errors.New("a task of a Serial instance began in the middle of another"))
	}
	s.changing = true
	s.counts.events[serialTurn].Add(1)
	call := follow(s.counts, ctx, blockingCall, future.Go(ctx, func(context.Context) (bool, error) {
		time.Sleep(time.Millisecond)
		s.changing = false // only Serial orders this with the next task, as the race detector checks
		return true, nil
	}))
	if awaits {
		_, err = call.Await(ctx)
	}
	return err
}

func (s *serial) Stop(context.Context) error {
	if s.changing {
		s.counts.fault(errors.New("the Stop of a Serial instance began in the middle of a task"))
	}
	return nil
}

func (r *round) newSerial() *serial { return &serial{counts: r.accounting} }

func (r *round) takeTurn(_ *rand.Rand, t *ticket) {
	r.expectAnswer(inTurn, t)
}
