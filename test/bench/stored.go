package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

func storedKey(i int) string { return "key-" + strconv.Itoa(i) }

// runStored measures a disk store that has many keys, each with a reminder, beside one that has a tenth as many.
func runStored(out io.Writer, opts options) error {
	return inTempDir(func(parent string) error {
		sizes := []int{opts.size(100_000), opts.size(1_000_000)}
		dirOf := func(keys int) string { return filepath.Join(parent, strconv.Itoa(keys)) }
		for _, keys := range sizes {
			if err := errors.Join(fill(dirOf(keys), keys), reopen(out, dirOf(keys), keys)); err != nil {
				return err
			}
		}
		for _, goroutines := range []int{1, callers} {
			rates, err := compare(opts, sizes, func(keys int) (rate float64, err error) {
				err = onDisk(dirOf(keys), func(ctx *vertigo.Context) error {
					rate, err = perSecond(goroutines, opts.size(1000)/min(goroutines, 25)+1, func(_, _ int) error {
						return incrementStored(ctx, rand.IntN(keys))
					})
					return err
				})
				return rate, err
			})
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "turns a second on random keys, %d at a time: %.0f among %d, and %.0f among %d (%.2fx the cost)\n",
				goroutines, rates[0], sizes[0], rates[1], sizes[1], rates[0]/rates[1])
		}
		return activeBytes(out, dirOf(sizes[0]), sizes[0])
	})
}

func incrementStored(ctx *vertigo.Context, key int) error {
	count, err := increment.Request(ctx, storedKey(key), 0)
	if err == nil && count < 2 {
		err = fmt.Errorf("%s has lost its state", storedKey(key))
	}
	return err
}

func fill(dir string, keys int) error {
	const goroutines = 4000
	return onDisk(dir, func(ctx *vertigo.Context) error {
		_, err := perSecond(goroutines, (keys+goroutines-1)/goroutines, func(g, i int) (err error) {
			if key := i*goroutines + g; key < keys {
				_, err = increment.Request(ctx, storedKey(key), 24*time.Hour)
			}
			return err
		})
		return err
	}, entity.MaxActive(2*goroutines))
}

func reopen(out io.Writer, dir string, keys int) error {
	before, began := inUse(memory()), time.Now()
	return onDisk(dir, func(ctx *vertigo.Context) error {
		err := incrementStored(ctx, 0)
		took := time.Since(began)
		time.Sleep(200 * time.Millisecond) // every shard looks for its first reminder
		fmt.Fprintf(out, "with %d stored keys and as many reminders: the first turn after %.1f ms, and a heap of %.0f KB\n",
			keys, took.Seconds()*1000, (inUse(memory())-before)/1000)
		return err
	})
}

// activeBytes measures entities that have a state and no reminder.
func activeBytes(out io.Writer, dir string, keys int) error {
	return onDisk(dir, func(ctx *vertigo.Context) error {
		before, each := inUse(memory()), keys/callers+1
		_, err := perSecond(callers, each, func(g, i int) error {
			_, err := increment.Request(ctx, "active-"+strconv.Itoa(g*each+i), 0)
			return err
		})
		fmt.Fprintf(out, "an active entity, beyond its %d bytes of state: %.0f bytes\n",
			stateBytes, (inUse(memory())-before)/float64(callers*each)-stateBytes)
		return err
	})
}
