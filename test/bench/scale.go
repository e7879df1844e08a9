package main

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

// population is something to have n of at once. Its steps make them, use them and end them.
type population struct {
	name  string
	sizes []int
	steps func(ctx *vertigo.Context, n int) (create, use, end func() error)
}

var (
	largeSizes  = []int{10_000, 100_000, 1_000_000}
	populations = []population{
		{"verticles", largeSizes, manyVerticles},
		{"addresses", largeSizes, func(ctx *vertigo.Context, n int) (_, _, _ func() error) { return manyConsumers(ctx, n, numbered) }},
		{"timers", largeSizes, manyTimers},
		{"open requests", largeSizes, manyRequests},
		{"consumers of one address", []int{10, 1000, 100_000}, func(ctx *vertigo.Context, n int) (_, _, _ func() error) {
			return manyConsumers(ctx, n, func(int) eventbus.Topic[*ball] { return forth })
		}},
	}
)

func runScale(out io.Writer, opts options) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "ns each\thow many\tcreate\tuse\tend\tbytes each\tKB left\t")
	for _, p := range populations {
		for _, n := range p.sizes {
			fmt.Fprintf(table, "%s\t%d\t", p.name, opts.size(n))
			// The small sizes are repeated, so that every row is of as many operations.
			if err := p.measure(table, opts.size(n), p.sizes[len(p.sizes)-1]/n); err != nil {
				return fmt.Errorf("%d %s: %w", n, p.name, err)
			}
		}
	}
	return table.Flush()
}

func (p population) measure(out io.Writer, n, repeats int) (err error) {
	v, err := newVerticles("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.close()) }()
	v.deploy(&trial{}, 1, func(*vertigo.Context) error { return nil }) // the actor system is made on first use
	var took [3]time.Duration
	before, peak := inUse(memory()), 0.0
	for round := range repeats {
		create, use, end := p.steps(v.rt.Context(), n)
		for i, step := range []func() error{create, use, end} {
			began := time.Now()
			if err := step(); err != nil {
				return err
			}
			took[i] += time.Since(began)
			if round == 0 && i == 0 {
				peak = inUse(memory())
			}
		}
	}
	for _, d := range took {
		fmt.Fprintf(out, "%.0f\t", float64(d)/float64(n*repeats))
	}
	fmt.Fprintf(out, "%.0f\t%.0f\t\n", (peak-before)/float64(n), (inUse(memory())-before)/1000)
	return nil
}

// sendToEach sends n messages, and waits until their consumers have told handled of them all.
func sendToEach(ctx *vertigo.Context, n int, topic func(int) eventbus.Topic[*ball], handled *sync.WaitGroup) error {
	handled.Add(n)
	for i := range n {
		if err := topic(i).Send(ctx, nil); err != nil {
			return err
		}
	}
	handled.Wait()
	return nil
}

func manyVerticles(ctx *vertigo.Context, n int) (create, use, end func() error) {
	var d *deploy.Deployment
	var handled sync.WaitGroup
	return func() (err error) {
			d, err = deploy.Func(ctx, func(ctx *vertigo.Context) error {
				i, _ := ctx.Instance()
				_, err := numbered(i).Consume(ctx, func(eventbus.Event[*ball]) { handled.Done() })
				return err
			}, deploy.Instances(n))
			return err
		},
		func() error { return sendToEach(ctx, n, numbered, &handled) },
		func() error { return d.Undeploy(ctx) }
}

func manyConsumers(ctx *vertigo.Context, n int, topic func(int) eventbus.Topic[*ball]) (create, use, end func() error) {
	consumers := make([]*eventbus.Consumer, n)
	var handled sync.WaitGroup
	handle := func(eventbus.Event[*ball]) { handled.Done() }
	return func() (err error) {
			for i := 0; i < n && err == nil; i++ {
				consumers[i], err = topic(i).Consume(ctx, handle)
			}
			return err
		},
		func() error { return sendToEach(ctx, n, topic, &handled) },
		func() (err error) {
			for _, c := range consumers {
				err = errors.Join(err, c.Close())
			}
			return err
		}
}

// manyTimers uses a timer by stopping it and setting another, as an idle timeout is.
func manyTimers(ctx *vertigo.Context, n int) (create, use, end func() error) {
	timers := make([]*vertigo.Timer, n)
	each := func(stop, set bool) func() error {
		return func() error {
			for i := range timers {
				if stop && !timers[i].Stop() {
					return errors.New("a timer was not live")
				} else if set {
					timers[i] = ctx.After(time.Hour+time.Duration(i*7919%3600)*time.Second, func() {})
				}
			}
			return nil
		}
	}
	return each(false, true), each(true, true), each(true, false)
}

// manyRequests uses a request by answering it, and ends it by taking the reply.
func manyRequests(ctx *vertigo.Context, n int) (create, use, end func() error) {
	var consumer *eventbus.Consumer
	kept, all := make([]eventbus.Message[*ball, *ball], 0, n), make(chan struct{})
	replies := make([]*future.Future[*ball], n)
	return func() (err error) {
			if consumer, err = echo.Consume(ctx, func(m eventbus.Message[*ball, *ball]) {
				if kept = append(kept, m); len(kept) == n {
					close(all)
				}
			}, eventbus.Capacity(n)); err != nil {
				return err
			}
			for i := range replies {
				replies[i] = echo.RequestAsync(ctx, nil, eventbus.Timeout(time.Hour))
			}
			<-all
			return nil
		},
		func() error {
			for _, m := range kept {
				m.Reply(nil)
			}
			return nil
		},
		func() error {
			for _, reply := range replies {
				if _, err := reply.Await(ctx); err != nil {
					return err
				}
			}
			return consumer.Close()
		}
}
