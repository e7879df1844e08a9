package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
)

// costFunc measures something of size n on a new runtime.
type costFunc func(ctx *vertigo.Context, n int) (float64, error)

// growths are costs that should grow no faster than their size.
var growths = []struct {
	name, unit string
	size       int
	cost       costFunc
}{
	{"busy consumers close", "ms", 2000, closeBusyConsumers},
	{"Replace, one address", "ms", 2000, replacement{old: oneAddress, next: oneAddress}.cost},
	{"Replace, one address that is new to it", "ms", 2000, replacement{beside: oneAddress, old: numbered, next: oneAddress}.cost},
	{"Replace, an address each", "ms", 2000, replacement{old: numbered, next: numbered}.cost},
	{"Replace that rolls back", "ms", 2000, replacement{old: oneAddress, next: oneAddress, fails: true}.cost},
	{"SendWait callers of a full pool", "ms", 2000, waitForFullPool},
	{"Stop errors", "ms", 2000, failToStop},
	{"levels of children, a consumer each", "ms", 1000, level{consumes: true}.cost},
	{"levels of children, a failing Stop each", "ms", 1000, level{stopErr: errPlanned}.cost},
	{"levels of children, replaced", "ms", 500, replaceLevels},
	{"a chain of Then", "ms", 20_000, chainOfThen},
	{"a loop of Then", "ms", 20_000, loopOfThen},
	{"LoopGroup names used once", "KB left", 2000, useLoopGroupsOnce},
	{"longest refused Send beside snapshots", "ms", 20_000, refuseBesideSnapshots},
}

func runGrowth(out io.Writer, opts options) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "growth\tsize\tunit\tcost\tat 10 x\tratio\t")
	for _, g := range growths {
		n := opts.size(g.size)
		costs, err := compare(opts, []int{n, 10 * n}, g.cost.onNewRuntime)
		if err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		ratio := "-"
		if costs[0] > 0 {
			ratio = fmt.Sprintf("%.1f", costs[1]/costs[0])
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%.1f\t%.1f\t%s\t\n", g.name, n, g.unit, costs[0], costs[1], ratio)
	}
	return table.Flush()
}

func (cost costFunc) onNewRuntime(n int) (float64, error) {
	v, err := newVerticles("")
	if err != nil {
		return 0, err
	}
	v.deploy(&trial{}, 1, func(*vertigo.Context) error { return nil }) // the actor system is made on first use
	result, err := cost(v.rt.Context(), n)
	return result, errors.Join(err, v.close())
}

// milliseconds times fn, which does not pay for the garbage of what came before.
func milliseconds(fn func() error) (float64, error) {
	runtime.GC()
	began := time.Now()
	err := fn()
	return time.Since(began).Seconds() * 1000, err
}

func completed(ctx *vertigo.Context, value int) *future.Future[int] {
	p := future.NewPromise[int](ctx)
	p.Complete(value)
	return p.Future()
}

// chainOfThen builds the whole chain before its first future ends.
func chainOfThen(ctx *vertigo.Context, n int) (float64, error) {
	return timeSteps(ctx, n, func() *future.Future[int] {
		first := future.NewPromise[int](ctx)
		defer first.Complete(0)
		last := first.Future()
		for range n {
			last = future.Then(last, func(steps int) *future.Future[int] { return completed(ctx, steps+1) })
		}
		return last
	})
}

// loopOfThen has each step add the next.
func loopOfThen(ctx *vertigo.Context, n int) (float64, error) {
	var step func(int) *future.Future[int]
	step = func(steps int) *future.Future[int] {
		if steps == n {
			return completed(ctx, steps)
		}
		return future.Then(completed(ctx, steps+1), step)
	}
	return timeSteps(ctx, n, func() *future.Future[int] { return step(0) })
}

func timeSteps(ctx *vertigo.Context, n int, begin func() *future.Future[int]) (float64, error) {
	return milliseconds(func() error {
		steps, err := begin().Await(ctx)
		if err == nil && steps != n {
			err = fmt.Errorf("%d steps of %d were taken", steps, n)
		}
		return err
	})
}

func useLoopGroupsOnce(ctx *vertigo.Context, n int) (kilobytes float64, err error) {
	before := memory().HeapAlloc
	for i := range n {
		d, err := deploy.Func(ctx, func(*vertigo.Context) error { return nil }, deploy.LoopGroup(fmt.Sprint("group-", i)))
		if err == nil {
			err = d.Undeploy(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
	return max(0, float64(memory().HeapAlloc)-float64(before)) / 1000, nil
}
