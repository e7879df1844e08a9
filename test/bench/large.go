package main

import (
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"path/filepath"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

// runLarge compares a disk store that has many receipts, and one that has more keys than memory, with hot keys.
func runLarge(out io.Writer, opts options) error {
	receipts, keys, active := opts.size(300_000), opts.size(500_000), max(opts.size(20_000), 2*callers)
	each := opts.size(60_000)/callers + 1
	type load struct {
		name       string
		fill, turn func(ctx *vertigo.Context, caller, i int) error
		filled     int
	}
	loads := []load{
		{name: "256 hot keys", turn: incrementHot},
		{fmt.Sprint("the same with IDs, after ", receipts), incrementOnce, incrementOnce, receipts},
		{
			name:   fmt.Sprintf("random keys of %d, of which %d fit in memory", keys, active),
			fill:   func(ctx *vertigo.Context, caller, i int) error { return incrementHot(ctx, i*callers+caller, 0) },
			turn:   func(ctx *vertigo.Context, _, _ int) error { return incrementStored(ctx, mathrand.IntN(keys)) },
			filled: keys,
		},
	}
	return inTempDir(func(parent string) error {
		measure := func(l load, steps int, step func(*vertigo.Context, int, int) error) (rate float64, err error) {
			err = onDisk(filepath.Join(parent, l.name), func(ctx *vertigo.Context) error {
				rate, err = perSecond(callers, steps, func(caller, i int) error { return step(ctx, caller, i) })
				return err
			}, entity.MaxActive(active))
			return rate, err
		}
		for _, l := range loads[1:] {
			if _, err := measure(l, l.filled/callers+1, l.fill); err != nil {
				return err
			}
		}
		rates, err := compare(opts, loads, func(l load) (float64, error) { return measure(l, each, l.turn) })
		for i, rate := range rates {
			fmt.Fprintf(out, "large store on disk, %s: %.0f turns a second (%.2fx)\n", loads[i].name, rate, rate/rates[0])
		}
		return err
	})
}

func incrementHot(ctx *vertigo.Context, caller, _ int) error {
	_, err := increment.Request(ctx, storedKey(caller), 0)
	return err
}

// incrementOnce gives the request a random ID, as a client's would be.
func incrementOnce(ctx *vertigo.Context, caller, _ int) error {
	_, err := increment.Request(ctx, storedKey(caller), 0, entity.ID(rand.Text()))
	return err
}
