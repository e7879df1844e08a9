package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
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
