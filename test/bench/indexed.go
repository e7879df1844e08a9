package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
)

const everyTally = "all" // the one group of byCount

var byCount = entity.NewIndex(tallies, "by-count", func(t tally) (string, int64) { return everyTally, int64(t.Count) })

// runIndexed compares the turns of a kind that has an index and a feed with those of one that has neither.
func runIndexed(out io.Writer, opts options, s *servers) error {
	loads := []struct {
		name        string
		keys, turns int
	}{
		{"one caller", 1, 1000},
		{"256 callers on 256 keys", callers, 60_000},
	}
	for _, load := range loads {
		each := max(1, opts.size(load.turns)/load.keys)
		measures := []func(at *site, keys, each int) (time.Duration, error){timePlainTurns, timeIndexedTurns}
		rates, err := compare(opts, measures, func(measure func(*site, int, int) (time.Duration, error)) (float64, error) {
			var took time.Duration
			err := s.withSite(func(at *site) (err error) {
				took, err = measure(at, load.keys, each)
				return err
			})
			return float64(load.keys*each) / took.Seconds(), err
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "indexed on %s, %s: %.0f turns a second with an index and a feed, and %.0f with neither (%.2fx)\n",
			s.name, load.name, rates[1], rates[0], rates[1]/rates[0])
	}
	return nil
}

// raiseCounts has a caller for each key, which takes its tally from one count to another and checks each reply.
func raiseCounts(ctx context.Context, keys, from, to int) error {
	_, err := perSecond(keys, to-from, func(key, i int) error {
		count, err := increment.Request(ctx, storedKey(key), 0, patiently)
		if err == nil && count != from+i+1 {
			err = fmt.Errorf("%s has counted %d turns, not %d", storedKey(key), count, from+i+1)
		}
		return err
	})
	return err
}

func timePlainTurns(at *site, keys, each int) (time.Duration, error) {
	ctx, err := at.startNode(hostTallies(serveRead))
	if err != nil {
		return 0, err
	}
	err = expectTotal(ctx, keys, 0) // after which the node has its shards
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = raiseCounts(ctx, keys, 0, each)
	return time.Since(began), err
}

// timeIndexedTurns includes the time until the feed has had the last change.
func timeIndexedTurns(at *site, keys, each int) (time.Duration, error) {
	feed := newFollower(keys * each)
	ctx, err := at.startNode(hostTallies(serveRead, byCount.Maintain(), entity.Feed("follower", feed.follow)))
	if err != nil {
		return 0, err
	}
	err = expectTotal(ctx, keys, 0)
	if err != nil {
		return 0, err
	}
	err = expectListed(ctx, 0, 0) // after which the index is whole
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = raiseCounts(ctx, keys, 0, each)
	if err != nil {
		return 0, err
	}
	err = feed.await()
	if err != nil {
		return 0, err
	}
	took := time.Since(began)
	return took, expectListed(ctx, keys, each)
}

// expectListed checks that the index has so many keys, once each, and all with that count.
func expectListed(ctx context.Context, keys, count int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	listed := 0
	last := ""
	for entry, err := range byCount.List(ctx, everyTally) {
		if err != nil {
			return err
		}
		if entry.Key <= last || entry.State.Count != count {
			return fmt.Errorf("the index has %s after %q, with count %d for %d", entry.Key, last, entry.State.Count, count)
		}
		listed++
		last = entry.Key
	}
	if listed != keys {
		return fmt.Errorf("the index has %d keys, not %d", listed, keys)
	}
	return nil
}
