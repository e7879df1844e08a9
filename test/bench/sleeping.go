package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
)

// wakeful is the input of a run that does not sleep. Any other is the number of one that does.
const wakeful = -1

var sleepADay = workflow.New[int, int]("sleep-a-day")

// dormitory follows the sleeping runs of one store.
type dormitory struct {
	hasLeft      []atomic.Bool // by number: its function has been put away
	left, passes atomic.Int64
}

// residue is what a runtime holds, beyond what the process did before it.
type residue struct {
	goroutines int
	heap       float64
}

func held() residue {
	runtime.GC() // the next takes what pools held
	return residue{heap: liveHeap(), goroutines: runtime.NumGoroutine()}
}

func (r residue) beyond(other residue) residue {
	return residue{r.goroutines - other.goroutines, r.heap - other.heap}
}

func (r residue) String() string {
	return fmt.Sprintf("%d goroutines and %.2f MB", r.goroutines, r.heap/1e6)
}

// runSleeping measures what runs that sleep for a day cost the runtime that started them, and the next. It runs once.
func runSleeping(out io.Writer, opts options, s *servers) error {
	n := opts.size(1_000_000)
	d := &dormitory{hasLeft: make([]atomic.Bool, n)}
	settle := time.Duration(min(opts.scale, 1) * float64(settleFor))
	return s.withSite(func(at *site) error {
		_, _, err := d.reopen(at, "first", 0) // which makes the store, and whatever the process makes once
		if err != nil {
			return err
		}
		emptyStart, empty, err := d.reopen(at, "before", settle)
		if err != nil {
			return err
		}
		err = d.fill(out, at, settle)
		if err != nil {
			return err
		}
		passes := d.passes.Load()
		fullStart, full, err := d.reopen(at, "after", settle)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "sleeping on %s, a new runtime: %v for the %d runs (%v, against %v without them); %d were replayed\n",
			s.name, full.beyond(empty), n, full, empty, d.passes.Load()-passes)
		fmt.Fprintf(out, "sleeping on %s, from opening the store to the end of a new run: %.1f ms, against %.1f without them\n",
			s.name, fullStart.Seconds()*1000, emptyStart.Seconds()*1000)
		return d.expectAllAsleep(at)
	})
}

func (d *dormitory) host(ctx *vertigo.Context) error {
	return sleepADay.Host(ctx, func(r *workflow.Run, number int) (int, error) {
		if number == wakeful {
			return workflow.Step(r, "echo", func(context.Context, string) (int, error) { return number, nil })
		}
		d.passes.Add(1)
		defer func() {
			if !d.hasLeft[number].Swap(true) {
				d.left.Add(1)
			}
		}()
		return number, r.Sleep("day", 24*time.Hour)
	})
}

// reopen times a new runtime until a run with that key has ended, and measures it once it has settled.
func (d *dormitory) reopen(at *site, key string, settle time.Duration) (time.Duration, residue, error) {
	before := held()
	began := time.Now()
	ctx, err := at.startNode(d.host)
	if err != nil {
		return 0, residue{}, err
	}
	err = sleepADay.Start(ctx, key, wakeful)
	if err != nil {
		return 0, residue{}, err
	}
	result, err := sleepADay.Await(ctx, key)
	took := time.Since(began)
	if err == nil && result != wakeful {
		err = fmt.Errorf("a run returned %d, not %d", result, wakeful)
	}
	time.Sleep(settle)
	holds := held().beyond(before)
	return took, holds, errors.Join(err, at.closeNodes())
}

// fill starts the runs, and waits until all have left memory.
func (d *dormitory) fill(out io.Writer, at *site, settle time.Duration) error {
	ctx, err := at.startNode(d.host)
	if err != nil {
		return err
	}
	before := held()
	began := time.Now()
	var peak residue
	peak.heap, err = peakHeap(func() (err error) {
		peak.goroutines, err = peakGoroutines(func() error { return d.startAll(ctx) })
		return err
	})
	if err != nil {
		return err
	}
	took := time.Since(began)
	time.Sleep(settle)
	fmt.Fprintf(out, "sleeping on %s, the runtime that started %d runs in %.1f s: at most %v, with its %d callers; afterwards %v\n",
		at.name, len(d.hasLeft), took.Seconds(), peak, callers, held().beyond(before))
	return at.closeNodes()
}

func (d *dormitory) startAll(ctx context.Context) error {
	n := len(d.hasLeft)
	err := forEach(n, callers, func(i int) error { return sleepADay.Start(ctx, storedKey(i), i) })
	if err != nil {
		return err
	}
	var seen int64
	progressed := time.Now()
	for seen < int64(n) {
		time.Sleep(10 * time.Millisecond)
		left := d.left.Load()
		if left > seen {
			seen, progressed = left, time.Now()
		}
		if time.Since(progressed) > 2*patience {
			return fmt.Errorf("only %d of %d runs have begun to sleep and left memory", seen, n)
		}
	}
	return nil
}

// expectAllAsleep counts the runs in the store, and looks at the steps of the last.
func (d *dormitory) expectAllAsleep(at *site) error {
	ctx, err := at.startNode()
	if err != nil {
		return err
	}
	running := 0
	for _, err := range sleepADay.List(ctx, workflow.Running) {
		if err != nil {
			return err
		}
		running++
	}
	if running != len(d.hasLeft) {
		return fmt.Errorf("%d runs are running, not %d", running, len(d.hasLeft))
	}
	last, err := sleepADay.Status(ctx, storedKey(running-1))
	if err == nil && (len(last.Steps) != 1 || last.Steps[0].Done) {
		err = fmt.Errorf("the last run is not asleep: %+v", last)
	}
	return err
}

// peakGoroutines returns the most that it saw during fn, looking a hundred times a second, beyond those before it.
func peakGoroutines(fn func() error) (int, error) {
	before := runtime.NumGoroutine()
	peak := before
	ended := make(chan error)
	go func() { ended <- fn() }()
	for {
		select {
		case err := <-ended:
			return peak - before, err
		case <-time.After(10 * time.Millisecond):
			peak = max(peak, runtime.NumGoroutine())
		}
	}
}
