package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// The store is made the bottleneck, at under 500 turns a second, so that two cores can offer ten times that.
const (
	slowStateBytes     = 8 << 10
	slowBytesPerSecond = 4_000_000
	goodputKeys        = 8192 // so many that a commit seldom holds two turns of one key, which would be one write
)

var rewrite = entity.NewMethod[none, none](tallies, "rewrite")

// slowBackend is a real store whose commits first wait as long as a slow device would take to write their bytes.
type slowBackend struct {
	storage.Backend
	lifted *atomic.Bool
}

func (b slowBackend) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	bytes := 0
	for _, w := range writes {
		bytes += len(w.Value)
	}
	if !b.lifted.Load() {
		time.Sleep(time.Duration(bytes) * time.Second / slowBytesPerSecond)
	}
	return b.Backend.Commit(ctx, writes)
}

// runGoodput offers a slow store multiples of what it can commit, and then half of that. Each load runs once.
func runGoodput(out io.Writer, opts options, s *servers) error {
	for _, load := range []float64{4, 10} {
		err := s.withSite(func(at *site) error { return overloadStore(out, opts, at, load) })
		if err != nil {
			return err
		}
	}
	return nil
}

func overloadStore(out io.Writer, opts options, at *site, load float64) error {
	var lifted atomic.Bool
	at.wrap = func(kept store.Store) store.Store { return storage.AsStore(slowBackend{kept.Backend(), &lifted}) }
	text := randomText(slowStateBytes)
	ctx, err := at.startNode(func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, serveRead, rewrite.Handle(func(t *tallyTurn, _ none) (none, error) {
			*t.State = tally{t.State.Count + 1, text}
			return none{}, nil
		}))
	})
	if err != nil {
		return err
	}
	var made atomic.Int64
	request := func(timeout time.Duration) error {
		key := int(made.Add(1)-1) % goodputKeys
		_, err := rewrite.Request(ctx, storedKey(key), none{}, eventbus.Timeout(timeout))
		return err
	}
	err = request(patience) // after which the node has its shards
	if err != nil {
		return err
	}
	capacity, err := perSecond(min(callers, opts.size(callers)), opts.size(4), func(_, _ int) error { return request(patience) })
	if err != nil {
		return err
	}
	certain := int(made.Load())

	length := time.Duration(opts.size(int(overloadFor)))
	end := length + time.Duration(opts.size(int(recoverFor)))
	outcomes := append(schedule(0, length, load*capacity), schedule(length, end, recoveryLoad*capacity)...)
	late := requestOnSchedule(outcomes, func(*outcome) error { return request(overloadTimeout) })
	rate := successRate(outcomes, length/4, length) // at first even a queue that will collapse is short enough
	fmt.Fprintf(out, "goodput on %s, at %v times a capacity of %.0f a second: %.0f successes a second (%.0f%%); ms to recover: %s; the load was at most %d ms late\n",
		at.name, load, capacity, rate, 100*rate/capacity, recovery(outcomes, length), late.Milliseconds())

	lifted.Store(true)
	return checkOutcomes(ctx, outcomes, certain)
}

// checkOutcomes checks that each success has counted, beside so many earlier turns, and that no refusal has.
func checkOutcomes(ctx context.Context, outcomes []outcome, certain int) error {
	keys := min(goodputKeys, certain+len(outcomes))
	doubtful := 0
	for _, o := range outcomes {
		failure, _ := errors.AsType[*eventbus.Error](o.err)
		switch {
		case o.err == nil:
			certain++
		case failure == nil:
			return o.err
		case failure.Delivered:
			doubtful++
		}
	}
	total, err := totalCount(ctx, keys)
	if err == nil && (total < certain || total > certain+doubtful) {
		err = fmt.Errorf("the keys have counted %d turns, of %d successes and %d in doubt", total, certain, doubtful)
	}
	return err
}
