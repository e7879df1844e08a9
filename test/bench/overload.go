package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

const (
	overloadWork    = 2 * time.Millisecond
	overloadTimeout = time.Second
	overloadFor     = 4 * time.Second
	recoverFor      = 2 * time.Second
	recoveryLoad    = 0.5

	nominalRate = float64(time.Second / overloadWork) // the capacity, in requests a second, with a core to itself
)

var (
	loads  = []float64{0.5, 1, 2, 10}
	loaded = eventbus.NewAddress[*outcome, bool]("loaded")
)

// outcome is that of one request. Its times are from the start of the load.
type outcome struct {
	due, ended time.Duration
	err        error
	took       time.Duration // written by the handler, so read only once the runtime has closed
}

// runOverload offers one consumer multiples of its capacity, and then half of it. Each load runs once, whatever -rounds is.
func runOverload(out io.Writer, opts options) error {
	length, after := time.Duration(opts.size(int(overloadFor))), time.Duration(opts.size(int(recoverFor)))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "overload, timeout %v\tcapacity/s\tsuccesses/s\tof capacity\tms to recover\t\n", overloadTimeout)
	for _, load := range loads {
		outcomes, err := offerLoad(load, length, after)
		if err != nil {
			return fmt.Errorf("overload at %v times capacity: %w", load, err)
		}
		from := length / 4 // at first even a queue that will collapse is short enough
		rate, capacity := successRate(outcomes, from, length), measuredCapacity(outcomes, from, length)
		fmt.Fprintf(table, "%v x capacity\t%.0f\t%.0f\t%.0f%%\t%s\t\n", load, capacity, rate, 100*rate/capacity, recovery(outcomes, length))
	}
	return table.Flush()
}

// offerLoad loads a new consumer for length, and then lightly for the time after.
func offerLoad(load float64, length, after time.Duration) (outcomes []outcome, err error) {
	v, err := newVerticles("")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, v.close()) }()
	ctx := v.rt.Context()
	eventbus.From(ctx).OnDeadLetter(func(eventbus.DeadLetter) {}) // late replies are expected
	if _, err := deploy.Func(ctx, func(ctx *vertigo.Context) error {
		_, err := loaded.Handle(ctx, func(_ context.Context, o *outcome) (bool, error) {
			for began := time.Now(); o.took < overloadWork; { // by the clock, so that the capacity is known beforehand
				o.took = time.Since(began)
			}
			return true, nil
		})
		return err
	}); err != nil {
		return nil, err
	}

	outcomes = append(schedule(0, length, load*nominalRate), schedule(length, length+after, recoveryLoad*nominalRate)...)
	requestOnSchedule(outcomes, func(o *outcome) error {
		_, err := loaded.Request(ctx, o, eventbus.Timeout(overloadTimeout))
		return err
	})
	for i := range outcomes {
		if err := outcomes[i].err; err != nil && !errors.Is(err, eventbus.ErrTimeout) && !errors.Is(err, eventbus.ErrFull) {
			return nil, err
		}
	}
	return outcomes, nil
}

func schedule(from, until time.Duration, perSecond float64) (requests []outcome) {
	for due := from; due < until; due += time.Duration(float64(time.Second) / perSecond) {
		requests = append(requests, outcome{due: due})
	}
	return requests
}

// requestOnSchedule makes each request when it is due, however many are unanswered, and fills in its outcome.
// It returns the longest that it fell behind.
func requestOnSchedule(requests []outcome, request func(*outcome) error) (late time.Duration) {
	var callers sync.WaitGroup
	began := time.Now()
	for i := range requests {
		o := &requests[i]
		time.Sleep(o.due - time.Since(began))
		late = max(late, time.Since(began)-o.due)
		callers.Go(func() {
			o.err = request(o)
			o.ended = time.Since(began)
		})
	}
	callers.Wait()
	return late
}

func successRate(outcomes []outcome, from, until time.Duration) float64 {
	successes := 0
	for _, o := range outcomes {
		if o.err == nil && o.ended >= from && o.ended < until {
			successes++
		}
	}
	return float64(successes) / (until - from).Seconds()
}

// measuredCapacity is the rate at which the handler ran, which other processes may have kept below the nominal one.
func measuredCapacity(outcomes []outcome, from, until time.Duration) float64 {
	runs, busy := 0.0, time.Duration(0)
	for _, o := range outcomes {
		if o.took > 0 && o.ended >= from && o.ended < until {
			runs, busy = runs+1, busy+o.took
		}
	}
	if runs == 0 {
		return nominalRate
	}
	return runs / busy.Seconds()
}

// recovery is how long after the load fell the last request that failed was made. Failures that go on into the
// last tenth of the run are no recovery.
func recovery(outcomes []outcome, fell time.Duration) string {
	var last time.Duration
	for _, o := range outcomes {
		if o.err != nil {
			last = max(last, o.due-fell)
		}
	}
	if watched := outcomes[len(outcomes)-1].due - fell; last > watched/10*9 {
		return "never"
	}
	return fmt.Sprint(last.Milliseconds())
}
