package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

const (
	blockers          = 64
	blockMilliseconds = 200
)

// origin is where a trial's messages come from. Its prepare is like a contender's scatter.
type origin struct {
	name    string
	prepare func(c contender, t *trial, handlers []func(*ball)) (send func())
}

var origins = []origin{
	{"from outside", scatterFromOutside},
	{"from outside, 1 ms later", scatterWithPause},
	{"from an actor", contender.scatter},
}

// runBystander measures how long a quick actor's message waits when it is sent just after those of actors that block.
// Each round is one trial, on a runtime of its own, so that none finds loops that another caused to be added.
func runBystander(out io.Writer, opts options) error {
	block := time.Duration(opts.size(blockMilliseconds)) * time.Millisecond
	entrants := mayBlock(opts)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "ms of waiting behind %d that block for %v: median (worst)\t", blockers, block)
	for _, c := range entrants {
		fmt.Fprintf(table, "%s\t", c.name)
	}
	fmt.Fprintln(table)
	for _, from := range origins {
		waits := make([][]float64, len(entrants))
		for range opts.rounds {
			for i, c := range entrants {
				wait, err := waitBehindBlockers(c, from, block)
				if err != nil {
					return fmt.Errorf("bystander on %s: %w", c.name, err)
				}
				waits[i] = append(waits[i], wait.Seconds()*1000)
			}
		}
		fmt.Fprintf(table, "bystander, sent %s\t", from.name)
		for _, w := range waits {
			fmt.Fprintf(table, "%.3f (%.3f)\t", median(w), slices.Max(w))
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func waitBehindBlockers(e entrant, from origin, block time.Duration) (time.Duration, error) {
	c, err := e.make()
	if err != nil {
		return 0, err
	}
	t := &trial{n: blockers + 1, finished: make(chan error, 1)}
	var wait time.Duration
	blocker := func(*ball) {
		time.Sleep(block)
		t.report(1)
	}
	bystander := func(b *ball) {
		wait = time.Since(b.sent)
		t.report(1)
	}
	send := from.prepare(c, t, append(slices.Repeat([]func(*ball){blocker}, blockers), bystander))
	t.begin(t.n)
	time.Sleep(5 * time.Millisecond) // so that it begins at rest
	send()
	_, err = t.rate()
	err = errors.Join(err, c.close())
	if err != nil {
		return 0, err
	}
	return wait, nil
}

func scatterFromOutside(c contender, t *trial, handlers []func(*ball)) func() {
	var sends []func(*ball)
	for _, handle := range handlers {
		sends = append(sends, c.probe(t, handle))
	}
	return func() {
		for _, send := range sends {
			send(&ball{sent: time.Now()})
		}
	}
}

// scatterWithPause lets the blockers occupy the loops before the last send. Without the pause, a loop that is still
// waking may come upon the last message first.
func scatterWithPause(c contender, t *trial, handlers []func(*ball)) func() {
	last := len(handlers) - 1
	sendOthers := scatterFromOutside(c, t, handlers[:last])
	sendLast := scatterFromOutside(c, t, handlers[last:])
	return func() {
		sendOthers()
		time.Sleep(time.Millisecond)
		sendLast()
	}
}

func (c *channels) scatter(t *trial, handlers []func(*ball)) func() {
	sendAll := scatterFromOutside(c, t, handlers) // a channel does not know who sends
	send := c.probe(t, func(*ball) { sendAll() })
	return func() { send(&ball{}) }
}

func (s *stock) scatter(_ *trial, handlers []func(*ball)) func() {
	var pids []*actor.PID
	for _, handle := range handlers {
		pids = append(pids, s.spawnActor(func(_ actor.Context, b *ball) { handle(b) }, nil))
	}
	sender := s.spawnActor(nil, func(ctx actor.Context) {
		for _, pid := range pids {
			ctx.Send(pid, &ball{sent: time.Now()})
		}
	})
	return func() { s.system.Root.Send(sender, kickOff{}) }
}

func (v *verticles) scatter(t *trial, handlers []func(*ball)) func() {
	var topics []eventbus.Topic[*ball]
	for i, handle := range handlers {
		topic := numbered(i)
		topics = append(topics, topic)
		v.deploy(t, 1, func(ctx *vertigo.Context) error {
			_, err := topic.Consume(ctx, func(e eventbus.Event[*ball]) { handle(e.Body()) })
			return err
		})
	}
	v.deploy(t, 1, func(ctx *vertigo.Context) error {
		_, err := forth.Consume(ctx, func(eventbus.Event[*ball]) {
			for _, topic := range topics {
				t.check(topic.Send(ctx, &ball{sent: time.Now()}))
			}
		})
		return err
	})
	return func() { t.check(forth.Send(v.rt.Context(), &ball{})) }
}
