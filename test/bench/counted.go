package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

type (
	none      = struct{}
	tallyTurn = entity.Turn[tally]
)

var (
	readCount = entity.NewMethod[none, int](tallies, "count")
	serveRead = readCount.View(func(t *tallyTurn, _ none) (int, error) { return t.State.Count, nil })
	patiently = eventbus.Timeout(patience)
)

// totalCount adds up the tallies of so many keys.
func totalCount(ctx context.Context, keys int) (int, error) {
	var total atomic.Int64
	err := forEach(keys, callers, func(key int) error {
		count, err := readCount.Request(ctx, storedKey(key), none{}, patiently)
		total.Add(int64(count))
		return err
	})
	return int(total.Load()), err
}

func expectTotal(ctx context.Context, keys, want int) error {
	total, err := totalCount(ctx, keys)
	if err == nil && total != want {
		err = fmt.Errorf("the keys have counted %d turns, not %d", total, want)
	}
	return err
}

// forEach does n steps, so many at a time.
func forEach(n, goroutines int, step func(i int) error) error {
	_, err := perSecond(goroutines, (n+goroutines-1)/goroutines, func(g, round int) error {
		i := round*goroutines + g
		if i >= n {
			return nil
		}
		return step(i)
	})
	return err
}

// receive waits for what a turn reports.
func receive[T any](from <-chan T) (value T, err error) {
	select {
	case value = <-from:
	case <-time.After(2 * patience):
		err = errors.New("a stored send did not arrive")
	}
	return value, err
}

// randomText is text that a store cannot compress much.
func randomText(length int) string {
	raw := make([]byte, length)
	_, _ = rand.Read(raw) // it never fails
	return base64.StdEncoding.EncodeToString(raw)[:length]
}

// percentile returns milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return sorted[(len(sorted)-1)*percent/100].Seconds() * 1000
}
