package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store"
)

const (
	blockingKeys = 200
	turnBlocks   = 2 * time.Millisecond
)

// blockingRow is one way to give each key its turns.
type blockingRow struct {
	name    string
	turns   int // for each key
	measure func(turns int) (perSecond float64, err error)
}

// runTurns compares keys of one host, whose turns block, with a goroutine for each key.
func runTurns(out io.Writer, opts options) error {
	volatile, durable := entity.NewVolatileKind[int]("blocker"), entity.NewKind[int]("blocker")
	parallel := deploy.MultiThreadedWorker()
	rows := []blockingRow{
		{"goroutines and channels", 500, blockOnGoroutines},
		{"a multi-threaded host", 500, blockOnHost(volatile, parallel)},
		{"a multi-threaded host, durable in memory", 500, blockOnHost(durable, parallel)},
		{"a plain host", 3, blockOnHost(volatile)},
	}
	rates, err := compare(opts, rows, func(row blockingRow) (float64, error) { return row.measure(opts.size(row.turns)) })
	for i, rate := range rates {
		fmt.Fprintf(out, "turns a second of %d keys that block for %v, %s: %.0f (%.3fx)\n", blockingKeys, turnBlocks, rows[i].name, rate, rate/rates[0])
	}
	return err
}

// countedTurns has one caller for each key, which checks the count that each turn replies with.
func countedTurns(turns int, turn func(key int) (count int, err error)) (float64, error) {
	return perSecond(blockingKeys, turns, func(key, i int) error {
		count, err := turn(key)
		if err == nil && count != i+1 {
			return fmt.Errorf("a key has counted %d turns, not %d", count, i+1)
		}
		return err
	})
}

func blockOnGoroutines(turns int) (float64, error) {
	var owners sync.WaitGroup
	defer owners.Wait()
	requests, replies := make([]chan struct{}, blockingKeys), make([]chan int, blockingKeys)
	for key := range blockingKeys {
		requests[key], replies[key] = make(chan struct{}, 1), make(chan int, 1)
		defer close(requests[key])
		owners.Go(func() {
			count := 0
			for range requests[key] {
				time.Sleep(turnBlocks)
				count++
				replies[key] <- count
			}
		})
	}
	return countedTurns(turns, func(key int) (int, error) {
		requests[key] <- struct{}{}
		return <-replies[key], nil
	})
}

func blockOnHost(kind entity.Kind[int], placement ...deploy.Option) func(turns int) (float64, error) {
	block := entity.NewMethod[struct{}, int](kind, "block")
	start := func(ctx *vertigo.Context) error {
		return kind.Host(ctx, block.Handle(func(t *entity.Turn[int], _ struct{}) (int, error) {
			time.Sleep(turnBlocks)
			*t.State++
			return *t.State, nil
		}))
	}
	keys := make([]string, blockingKeys)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return func(turns int) (_ float64, err error) {
		rt, err := vertigo.New(vertigo.WithStore(store.Memory()))
		if err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, rt.Close(context.Background())) }()
		_, err = deploy.Func(rt.Context(), start, placement...)
		if err != nil {
			return 0, err
		}
		return countedTurns(turns, func(key int) (int, error) { return block.Request(rt.Context(), keys[key], struct{}{}) })
	}
}
