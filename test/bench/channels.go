package main

import (
	"errors"
	"sync"
	"time"
)

// channels runs the workloads on one goroutine and one buffered channel for each actor.
type channels struct {
	inboxes  []chan *ball
	running  sync.WaitGroup
	standing []*time.Timer
}

func newChannels() (contender, error) { return &channels{}, nil }

// close relies on every message having been handled, which the workload's count has shown.
func (c *channels) close() error {
	for _, inbox := range c.inboxes {
		inbox <- nil
	}
	for _, timer := range c.standing {
		timer.Stop()
	}
	c.running.Wait()
	return nil
}

func (c *channels) serve(inbox chan *ball, handle func(*ball)) chan *ball {
	c.inboxes = append(c.inboxes, inbox)
	c.running.Go(func() {
		for b := <-inbox; b != nil; b = <-inbox {
			handle(b)
		}
	})
	return inbox
}

func (c *channels) pingpong(t *trial) {
	ping := make(chan *ball, 1)
	pong := c.serve(make(chan *ball, 1), func(b *ball) { ping <- b })
	c.serve(ping, func(b *ball) {
		b.hops++
		if b.hops >= t.n {
			t.report(b.hops)
			return
		}
		pong <- b
	})
	t.begin(1)
	pong <- &ball{}
}

func (c *channels) source(t *trial, count int) {
	source := make(chan *ball, 2*count)
	sinks, expected := make([]chan *ball, count), t.n/count
	for i := range sinks {
		seen := 0
		sinks[i] = c.serve(make(chan *ball, 2*window), func(b *ball) {
			seen++
			if seen >= expected {
				t.report(seen)
			} else if seen%window == 0 {
				source <- b
			}
		})
	}
	b, acks := &ball{}, 0
	w := windows{expected / window, window, func() {
		for _, sink := range sinks {
			sink <- b
		}
	}}
	t.begin(count)
	w.next()
	w.next()
	c.serve(source, func(*ball) {
		acks++
		if acks%count == 0 {
			w.next()
		}
	})
}

func (c *channels) stream(t *trial) { c.source(t, 1) }
func (c *channels) fanout(t *trial) { c.source(t, subscribers) }

func (c *channels) ring(t *trial) {
	ring, hops := make([]chan *ball, ringActors), t.n/ringTokens
	for i := range ring {
		ring[i] = make(chan *ball, ringTokens)
	}
	for i, inbox := range ring {
		next := ring[(i+1)%ringActors]
		c.serve(inbox, func(b *ball) {
			b.hops++
			if b.hops >= hops {
				t.report(b.hops)
				return
			}
			next <- b
		})
	}
	t.begin(ringTokens)
	for i := range ringTokens {
		ring[i*ringActors/ringTokens] <- &ball{}
	}
}

// request and ask are the same here, since every actor is a plain goroutine.
func (c *channels) request(t *trial) { c.ask(t) }

func (c *channels) ask(t *trial) {
	replies := make(chan *ball, 1)
	echo := c.serve(make(chan *ball, 1), func(b *ball) {
		b.hops++
		replies <- b
	})
	b, timeout := &ball{}, time.NewTimer(patience)
	defer timeout.Stop()
	t.begin(1)
	for range t.n {
		timeout.Reset(patience)
		echo <- b
		select {
		case b = <-replies:
		case <-timeout.C:
			t.check(errors.New("a request timed out"))
			return
		}
	}
	t.report(b.hops)
}

func (c *channels) spawn(t *trial) {
	t.begin(t.n)
	for range t.n {
		c.serve(make(chan *ball, 1), func(*ball) { t.report(1) })
	}
	b := &ball{}
	for _, inbox := range c.inboxes {
		inbox <- b
	}
}

func (c *channels) blocking(t *trial) {
	b, done := &ball{}, make(chan struct{}, 1)
	t.begin(1)
	for range t.n {
		go func() {
			b.hops++
			done <- struct{}{}
		}()
		<-done
	}
	t.report(b.hops)
}

func (c *channels) fanin(t *trial) {
	acks, counted := make([]chan *ball, senders), faninCounts{trial: t}
	for i := range acks {
		acks[i] = make(chan *ball, 4)
	}
	sink := c.serve(make(chan *ball, 2*faninWindow*senders), func(b *ball) {
		if counted.add(b) {
			acks[b.hops] <- b
		}
	})
	t.begin(1)
	for i, inbox := range acks {
		b := &ball{hops: i}
		w := windows{t.n / senders / faninWindow, faninWindow, func() { sink <- b }}
		inbox <- b
		inbox <- b
		c.serve(inbox, func(*ball) { w.next() })
	}
}

func (c *channels) timers(t *trial) {
	inbox, b := make(chan *ball, shortTimers), &ball{}
	fire := func() { inbox <- b }
	r := rearming{trial: t, arm: func() { time.AfterFunc(timerDelay, fire) }}
	for range min(liveTimers, t.n) {
		c.standing = append(c.standing, time.AfterFunc(time.Hour, fire))
	}
	t.begin(1)
	r.start()
	c.serve(inbox, func(*ball) { r.fire() })
}

func (c *channels) probe(_ *trial, seen func(*ball)) func(*ball) {
	inbox := c.serve(make(chan *ball, 2*window), seen)
	return func(b *ball) { inbox <- b }
}

func (c *channels) pipeline(t *trial) {
	var stages [pipelineStages]chan *ball
	for i := range stages {
		stages[i] = make(chan *ball, pipelineTokens)
	}
	for i, inbox := range stages {
		next := stages[(i+1)%pipelineStages]
		c.serve(inbox, func(b *ball) {
			if lap(t, i, b) {
				next <- b
			}
		})
	}
	t.begin(pipelineTokens)
	for range pipelineTokens {
		stages[0] <- &ball{}
	}
}

func (c *channels) skew(t *trial) {
	for i := range skewActors {
		c.serve(make(chan *ball, t.n), skewed(t, i))
	}
	startSkew(t, func(i int, b *ball) { c.inboxes[i] <- b })
}
