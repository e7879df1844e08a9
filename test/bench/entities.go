package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store/disk"
)

const (
	stateBytes = 256
	callers    = 256
)

// tally is an entity's state. With its padding it is about stateBytes of JSON.
type tally struct {
	Count   int
	Padding string
}

var (
	tallies   = entity.NewKind[tally]("tally")
	increment = entity.NewMethod[time.Duration, int](tallies, "increment") // and remind after so long, if that is not zero
	padding   = strings.Repeat("x", stateBytes-len(`{"Count":1000,"Padding":""}`))
)

func hostTallies(opts ...entity.Option) func(*vertigo.Context) error {
	return func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, append(opts, increment.Handle(func(t *entity.Turn[tally], after time.Duration) (_ int, err error) {
			if after > 0 {
				err = increment.Remind(t, "later", time.Now().Add(after), 0)
			}
			t.State.Count, t.State.Padding = t.State.Count+1, padding
			return t.State.Count, err
		}))...)
	}
}

// withTallies runs fn with a runtime that hosts them, and closes that.
func withTallies(kept vertigo.Option, fn func(*vertigo.Context) error, opts ...entity.Option) (err error) {
	rt, err := vertigo.New(kept)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()
	if _, err := deploy.Func(rt.Context(), hostTallies(opts...)); err != nil {
		return err
	}
	return fn(rt.Context())
}

func onDisk(dir string, fn func(*vertigo.Context) error, opts ...entity.Option) error {
	kept, err := disk.Open(dir)
	if err != nil {
		return err
	}
	return withTallies(vertigo.WithStore(kept), fn, opts...)
}

func inTempDir(fn func(dir string) error) error {
	dir, err := os.MkdirTemp("", "vertigo-bench")
	if err != nil {
		return err
	}
	return errors.Join(fn(dir), os.RemoveAll(dir))
}

// perSecond has so many goroutines each do a step that many times, and returns the steps a second.
func perSecond(goroutines, steps int, step func(goroutine, i int) error) (float64, error) {
	var all errgroup.Group
	began := time.Now()
	for g := range goroutines {
		all.Go(func() (err error) {
			for i := 0; i < steps && err == nil; i++ {
				err = step(g, i)
			}
			return err
		})
	}
	err := all.Wait()
	return float64(goroutines*steps) / time.Since(began).Seconds(), err
}

// turnsPerSecond checks that each of the keys, which are new, has counted all its turns.
func turnsPerSecond(ctx *vertigo.Context, goroutines, keys, turns int) (float64, error) {
	prefix, each := strconv.FormatInt(time.Now().UnixNano(), 36), max(1, turns/goroutines)
	rate, err := perSecond(goroutines, each, func(g, _ int) error {
		_, err := increment.Request(ctx, prefix+strconv.Itoa(g%keys), 0)
		return err
	})
	for key := 0; key < keys && err == nil; key++ {
		var count int
		if count, err = increment.Request(ctx, prefix+strconv.Itoa(key), 0); err == nil && count != each*goroutines/keys+1 {
			err = fmt.Errorf("a key has counted %d turns, not %d", count, each*goroutines/keys+1)
		}
	}
	return rate, err
}

func appendsPerSecond(dir string, n int) (rate float64, err error) {
	file, err := os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	record := make([]byte, stateBytes)
	return perSecond(1, n, func(_, _ int) error {
		_, err := file.Write(record)
		return errors.Join(err, file.Sync())
	})
}

func runDurable(out io.Writer, opts options) error {
	type load struct {
		name                 string
		callers, keys, turns int
	}
	loads := []load{
		{"a bare append and fsync", 0, 0, 3000}, {"one caller", 1, 1, 3000},
		{"256 callers on one key", callers, 1, 60_000}, {"256 callers on 256 keys", callers, callers, 60_000},
	}
	rates, err := compare(opts, loads, func(l load) (rate float64, err error) {
		err = inTempDir(func(dir string) error {
			if l.callers == 0 {
				rate, err = appendsPerSecond(dir, opts.size(l.turns))
				return err
			}
			return onDisk(dir, func(ctx *vertigo.Context) error {
				rate, err = turnsPerSecond(ctx, l.callers, l.keys, opts.size(l.turns))
				return err
			})
		})
		return rate, err
	})
	for i, rate := range rates {
		fmt.Fprintf(out, "durable turns a second on disk, %s: %.0f (%.2fx)\n", loads[i].name, rate, rate/rates[0])
	}
	return err
}
