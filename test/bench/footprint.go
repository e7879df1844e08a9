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
	cpu := cpuTime()
	time.Sleep(rest)
	fmt.Fprintf(out, "idle runtime: %.3f%% of one core\n", 100*(cpuTime()-cpu).Seconds()/rest.Seconds())
	return nil
}
