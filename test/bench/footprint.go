package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/internal/cputime"
)

func runFootprint(out io.Writer, opts options) error {
	allocs, err := allocationsPerSend(opts.size(2000) * 2 * window)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "allocations per send of a pointer: %.4f\n", allocs)
	for _, together := range []bool{true, false} {
		if err := idleVerticles(out, opts, together); err != nil {
			return err
		}
	}
	return errors.Join(deployCycles(out, opts.size(10_000)), floodedHeap(out, opts.size(20_000_000)))
}

func deployCycles(out io.Writer, n int) (err error) {
	v, err := newVerticles("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.close()) }()
	var heap [3]float64
	for half := range heap {
		for i := range n / 2 {
			create, use, end := manyVerticles(v.rt.Context(), 1+i%2)
			if err := errors.Join(create(), use(), end()); err != nil {
				return err
			}
		}
		heap[half] = inUse(memory())
	}
	fmt.Fprintf(out, "%d deploy and undeploy cycles, after half as many to warm up: the heap grew by %.0f KB\n", n, (heap[2]-heap[0])/1000)
	return nil
}

// floodedHeap sends, as fast as it can, to a consumer that is far slower.
func floodedHeap(out io.Writer, n int) (err error) {
	v, err := newVerticles("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.close()) }()
	ctx := v.rt.Context()
	if _, err := forth.Consume(ctx, func(eventbus.Event[*ball]) {
		for began := time.Now(); time.Since(began) < 5*time.Microsecond; {
			continue
		}
	}); err != nil {
		return err
	}
	before, peak, refused := inUse(memory()), 0.0, 0
	for i := range n {
		if err := forth.Send(ctx, &ball{}); errors.Is(err, eventbus.ErrFull) {
			refused++
		} else if err != nil {
			return err
		}
		if i%(n/10+1) == n/10 {
			peak = max(peak, inUse(memory())-before)
		}
	}
	fmt.Fprintf(out, "a flood of %d messages, of which %d were refused: at most %.1f MB live\n", n, refused, peak/1e6)
	return nil
}

func allocationsPerSend(n int) (float64, error) {
	v, err := newVerticles("")
	if err != nil {
		return 0, err
	}
	v.deploy(&trial{}, 1, func(*vertigo.Context) error { return nil })
	t, before := &trial{n: n, finished: make(chan error, 1)}, memory()
	v.stream(t)
	_, err = t.rate()
	return float64(memory().Mallocs-before.Mallocs) / float64(n), errors.Join(err, v.close())
}

// memory returns the figures after a collection.
func memory() runtime.MemStats {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what pools and finalizers held
	runtime.ReadMemStats(&m)
	return m
}

func inUse(m runtime.MemStats) float64 { return float64(m.HeapAlloc + m.StackInuse) }

// idleVerticles measures verticles with one consumer each, as one deployment or as one each.
func idleVerticles(out io.Writer, opts options, together bool) (err error) {
	rt, err := vertigo.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()
	if _, err := deploy.Func(rt.Context(), func(*vertigo.Context) error { return nil }); err != nil {
		return err
	}
	n := opts.size(100_000)
	deployments, instances, how := n, 1, "a deployment each"
	if together {
		deployments, instances, how = 1, n, "one deployment"
	}
	before, goroutines := memory(), runtime.NumGoroutine()
	for d := range deployments {
		if _, err := deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
			i, _ := ctx.Instance()
			_, err := numbered(d+i).Consume(ctx, func(eventbus.Event[*ball]) {})
			return err
		}, deploy.Instances(instances)); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "idle verticles with one consumer, %s: %.0f bytes each, %d more goroutines for all %d\n",
		how, (inUse(memory())-inUse(before))/float64(n), runtime.NumGoroutine()-goroutines, n)
	if together {
		return nil
	}
	rest := time.Duration(opts.size(int(3 * time.Second)))
	cpu := cputime.Used()
	time.Sleep(rest)
	fmt.Fprintf(out, "idle runtime: %.3f%% of one core\n", 100*(cputime.Used()-cpu).Seconds()/rest.Seconds())
	return nil
}
