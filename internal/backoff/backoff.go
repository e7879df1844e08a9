// Package backoff says how long to pause before another try.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is pauses that double from First to Longest.
type Policy struct {
	First, Longest time.Duration
	// Jitter is the greatest share of a pause, from 0 to 1, that is taken off at random, so that nodes which fail
	// together do not try again together. A schedule that users see, or that the test kit must replay, has none.
	Jitter float64
}

// Pause returns the one after so many failures in a row, counted from 1.
func (p Policy) Pause(failures int) time.Duration {
	pause := p.First
	for ; failures > 1 && pause < p.Longest; failures-- {
		pause *= 2
	}
	pause = min(pause, p.Longest)
	return pause - time.Duration(p.Jitter*rand.Float64()*float64(pause))
}

// Sleep waits out a Pause, and returns the error of ctx if that ends first. It blocks, so a task gives the Pause to
// core.Sleep instead.
func (p Policy) Sleep(ctx context.Context, failures int) error {
	timer := time.NewTimer(p.Pause(failures))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Retry calls try, with the number of the try, until that reports that it is done. It sleeps in between, and returns
// the error of ctx if that ends during a sleep.
func (p Policy) Retry(ctx context.Context, try func(number int) (done bool)) error {
	for number := 1; !try(number); number++ {
		if err := p.Sleep(ctx, number); err != nil {
			return err
		}
	}
	return nil
}
