package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
)

const behindKeys = 1000

// burden is what so many turns have left on the heap, beyond what the process had before their runtime.
type burden struct {
	early, late float64 // after a tenth of the turns, and after all
	rate        float64 // of the turns between
}

// runBehind compares the live heap of a kind whose feed is blocked with that of one that has none. It runs once.
func runBehind(out io.Writer, opts options, s *servers) error {
	each := max(2, opts.size(1_000_000)/behindKeys)
	var without, with burden
	err := s.withSite(func(at *site) (err error) {
		without, err = measureBurden(at, each)
		return err
	})
	if err != nil {
		return err
	}
	return s.withSite(func(at *site) error {
		feed := newFollower(behindKeys * each)
		released := make(chan none)
		with, err = measureBurden(at, each, entity.Feed("follower", func(ctx context.Context, changes []entity.Change[tally]) error {
			select {
			case <-released:
				return feed.follow(ctx, changes)
			case <-ctx.Done():
				return ctx.Err()
			}
		}))
		close(released)
		if err != nil {
			return err
		}
		began := time.Now()
		err = feed.await()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "behind on %s, a feed by %d changes: %+.2f MB of live heap (%.2f, against %.2f with no feed), and %+.2f MB at a tenth of them\n",
			s.name, feed.wanted, (with.late-without.late)/1e6, with.late/1e6, without.late/1e6, (with.early-without.early)/1e6)
		fmt.Fprintf(out, "behind on %s, meanwhile: %.0f turns a second (%.2fx those with no feed); it then caught up at %.0f changes a second\n",
			s.name, with.rate, with.rate/without.rate, float64(feed.wanted)/time.Since(began).Seconds())
		return nil
	})
}

// measureBurden gives each key so many turns, and leaves the runtime open.
func measureBurden(at *site, each int, opts ...entity.Option) (b burden, _ error) {
	before := held().heap
	ctx, err := at.startNode(hostTallies(opts...))
	if err != nil {
		return b, err
	}
	tenth := max(1, each/10)
	err = raiseCounts(ctx, behindKeys, 0, tenth)
	if err != nil {
		return b, err
	}
	b.early = held().heap - before
	began := time.Now()
	err = raiseCounts(ctx, behindKeys, tenth, each)
	b.rate = float64(behindKeys*(each-tenth)) / time.Since(began).Seconds()
	b.late = held().heap - before
	return b, err
}
