package main

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var (
	forth = eventbus.NewTopic[*ball]("forth")
	back  = eventbus.NewTopic[*ball]("back")
	echo  = eventbus.NewAddress[*ball, *ball]("echo")
)

// verticles runs the workloads through Vertigo's public API, with default options and the watchdog on.
type verticles struct {
	rt     *vertigo.Runtime
	opts   []deploy.Option
	probes int
}

func newVerticles(loopGroup string, opts ...vertigo.Option) (*verticles, error) {
	rt, err := vertigo.New(opts...)
	if err != nil {
		return nil, err
	}
	v := &verticles{rt: rt}
	if loopGroup != "" {
		v.opts = append(v.opts, deploy.LoopGroup(loopGroup))
	}
	return v, nil
}

func (v *verticles) close() error { return v.rt.Close(context.Background()) }

func (v *verticles) deploy(t *trial, instances int, start func(*vertigo.Context) error) {
	_, err := deploy.Func(v.rt.Context(), start, append([]deploy.Option{deploy.Instances(instances)}, v.opts...)...)
	t.check(err)
}

// lead deploys the verticle that sets a workload going, and starts the clock just before it does.
func (v *verticles) lead(t *trial, reports int, setUp func(*vertigo.Context) (kickOff func(), err error)) {
	var post func() error
	v.deploy(t, 1, func(ctx *vertigo.Context) error {
		kickOff, err := setUp(ctx)
		post = func() error { return ctx.Post(kickOff) }
		return err
	})
	t.begin(reports)
	t.check(post())
}

func (v *verticles) pingpong(t *trial) {
	v.deploy(t, 1, func(ctx *vertigo.Context) error {
		_, err := forth.Consume(ctx, func(e eventbus.Event[*ball]) { t.check(back.Send(ctx, e.Body())) })
		return err
	})
	v.lead(t, 1, func(ctx *vertigo.Context) (func(), error) {
		_, err := back.Consume(ctx, func(e eventbus.Event[*ball]) {
			b := e.Body()
			b.hops++
			if b.hops >= t.n {
				t.report(b.hops)
				return
			}
			t.check(forth.Send(ctx, b))
		})
		return func() { t.check(forth.Send(ctx, &ball{})) }, err
	})
}

// sinks deploys receivers that each expect some messages and acknowledge every window.
func (v *verticles) sinks(t *trial, instances, expected int) {
	v.deploy(t, instances, func(ctx *vertigo.Context) error {
		seen := 0
		_, err := forth.Consume(ctx, func(e eventbus.Event[*ball]) {
			seen++
			if seen >= expected {
				t.report(seen)
			} else if seen%window == 0 {
				t.check(back.Send(ctx, e.Body()))
			}
		})
		return err
	})
}

func (v *verticles) source(t *trial, sinks int, send func(*vertigo.Context, *ball) error) {
	v.sinks(t, sinks, t.n/sinks)
	v.lead(t, sinks, func(ctx *vertigo.Context) (func(), error) {
		b, acks := &ball{}, 0
		w := windows{t.n / sinks / window, window, func() { t.check(send(ctx, b)) }}
		_, err := back.Consume(ctx, func(eventbus.Event[*ball]) {
			acks++
			if acks%sinks == 0 {
				w.next()
			}
		})
		return func() { w.next(); w.next() }, err
	})
}

func (v *verticles) stream(t *trial) {
	v.source(t, 1, func(ctx *vertigo.Context, b *ball) error { return forth.Send(ctx, b) })
}

func (v *verticles) fanout(t *trial) {
	v.source(t, subscribers, func(ctx *vertigo.Context, b *ball) error { return forth.Publish(ctx, b) })
}

func numbered(i int) eventbus.Topic[*ball] { return eventbus.NewTopic[*ball](strconv.Itoa(i)) }

func (v *verticles) ring(t *trial) {
	hops := t.n / ringTokens
	v.deploy(t, ringActors, func(ctx *vertigo.Context) error {
		i, count := ctx.Instance()
		next := numbered((i + 1) % count)
		_, err := numbered(i).Consume(ctx, func(e eventbus.Event[*ball]) {
			b := e.Body()
			b.hops++
			if b.hops >= hops {
				t.report(b.hops)
				return
			}
			t.check(next.Send(ctx, b))
		})
		return err
	})
	t.begin(ringTokens)
	for i := range ringTokens {
		t.check(numbered(i*ringActors/ringTokens).Send(v.rt.Context(), &ball{}))
	}
}

func (v *verticles) deployEcho(t *trial) {
	v.deploy(t, 1, func(ctx *vertigo.Context) error {
		_, err := echo.Handle(ctx, func(_ context.Context, b *ball) (*ball, error) {
			b.hops++
			return b, nil
		})
		return err
	})
}

func requestAll(ctx context.Context, t *trial) {
	b := &ball{}
	for range t.n {
		var err error
		if b, err = echo.Request(ctx, b, eventbus.Timeout(patience)); err != nil {
			t.check(err)
			return
		}
	}
	t.report(b.hops)
}

func (v *verticles) request(t *trial) {
	v.deployEcho(t)
	v.lead(t, 1, func(ctx *vertigo.Context) (func(), error) { return func() { requestAll(ctx, t) }, nil })
}

func (v *verticles) ask(t *trial) {
	v.deployEcho(t)
	t.begin(1)
	requestAll(v.rt.Context(), t)
}

func (v *verticles) spawn(t *trial) {
	v.deploy(t, 1, func(*vertigo.Context) error { return nil }) // the actor system is made on first use
	t.begin(t.n)
	v.deploy(t, t.n, func(ctx *vertigo.Context) error {
		i, _ := ctx.Instance()
		_, err := numbered(i).Consume(ctx, func(eventbus.Event[*ball]) { t.report(1) })
		return err
	})
	ctx, b := v.rt.Context(), &ball{}
	for i := range t.n {
		t.check(numbered(i).Send(ctx, b))
	}
}

func (v *verticles) blocking(t *trial) {
	v.lead(t, 1, func(ctx *vertigo.Context) (func(), error) {
		b := &ball{}
		call := func(context.Context) (*ball, error) {
			b.hops++
			return b, nil
		}
		return func() {
			for range t.n {
				_, err := future.Blocking(ctx, call).Await(ctx)
				t.check(err)
			}
			t.report(b.hops)
		}, nil
	})
}

func (v *verticles) fanin(t *trial) {
	acks, counted := make([]eventbus.Topic[*ball], senders), faninCounts{trial: t}
	for i := range acks {
		acks[i] = numbered(i)
	}
	v.deploy(t, 1, func(ctx *vertigo.Context) error {
		_, err := forth.Consume(ctx, func(e eventbus.Event[*ball]) {
			if b := e.Body(); counted.add(b) {
				t.check(acks[b.hops].Send(ctx, b))
			}
		})
		return err
	})
	v.deploy(t, senders, func(ctx *vertigo.Context) error {
		i, _ := ctx.Instance()
		b := &ball{hops: i}
		w := windows{t.n / senders / faninWindow, faninWindow, func() { t.check(forth.Send(ctx, b)) }}
		_, err := acks[i].Consume(ctx, func(eventbus.Event[*ball]) { w.next() })
		return err
	})
	t.begin(1)
	for _, ack := range slices.Repeat(acks, 2) {
		t.check(ack.Send(v.rt.Context(), nil))
	}
}

func (v *verticles) timers(t *trial) {
	v.lead(t, 1, func(ctx *vertigo.Context) (func(), error) {
		r := &rearming{trial: t}
		fire := r.fire
		r.arm = func() { ctx.After(timerDelay, fire) }
		for range min(liveTimers, t.n) {
			ctx.After(time.Hour, fire)
		}
		return r.start, nil
	})
}

func (v *verticles) probe(t *trial, seen func(*ball)) func(*ball) {
	v.probes++
	probes := eventbus.NewTopic[*ball]("probe " + strconv.Itoa(v.probes))
	v.deploy(t, 1, func(ctx *vertigo.Context) error {
		_, err := probes.Consume(ctx, func(e eventbus.Event[*ball]) { seen(e.Body()) })
		return err
	})
	return func(b *ball) { t.check(probes.Send(v.rt.Context(), b)) }
}

func (v *verticles) pipeline(t *trial) {
	v.deploy(t, pipelineStages, func(ctx *vertigo.Context) error {
		i, _ := ctx.Instance()
		next := numbered((i + 1) % pipelineStages)
		_, err := numbered(i).Consume(ctx, func(e eventbus.Event[*ball]) {
			if lap(t, i, e.Body()) {
				t.check(next.Send(ctx, e.Body()))
			}
		})
		return err
	})
	t.begin(pipelineTokens)
	for range pipelineTokens {
		t.check(numbered(0).Send(v.rt.Context(), &ball{}))
	}
}

func (v *verticles) skew(t *trial) {
	var sends [skewActors]func(*ball)
	for i := range sends {
		sends[i] = v.probe(t, skewed(t, i))
	}
	startSkew(t, func(i int, b *ball) { sends[i](b) })
}
