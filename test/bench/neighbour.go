package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	neighbours = 16
	blockFor   = 30 * time.Millisecond
)

// runNeighbour measures the longest that one of some actors waits for a message while another blocks. Half are sent
// theirs by that handler just before it blocks, and half from outside while it does.
func runNeighbour(out io.Writer, opts options) error {
	waits, err := compare(opts, contenders, func(c entrant) (float64, error) { return waitBesideBlocked(c.make) })
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "neighbour, the longest wait in ms beside a handler that blocks for %v:", blockFor)
	for i, c := range contenders {
		fmt.Fprintf(out, " %s %.2f", c.name, waits[i])
	}
	fmt.Fprintln(out)
	return nil
}

func waitBesideBlocked(makeContender func() (contender, error)) (milliseconds float64, err error) {
	c, err := makeContender()
	if err != nil {
		return 0, err
	}
	t := &trial{n: neighbours, finished: make(chan error, 1)}
	var (
		waits    [neighbours]time.Duration
		sends    [neighbours]func(*ball)
		justSent sync.WaitGroup
	)
	justSent.Add(neighbours / 2)
	for i := range sends {
		sends[i] = c.probe(t, func(b *ball) {
			waits[i] = time.Since(b.sent)
			t.report(1)
			if i < neighbours/2 {
				justSent.Done()
			}
		})
	}
	sendTo := func(some []func(*ball)) {
		for _, send := range some {
			send(&ball{sent: time.Now()})
		}
	}
	block := c.probe(t, func(*ball) {
		sendTo(sends[:neighbours/2])
		time.Sleep(blockFor)
	})
	t.begin(neighbours)
	time.Sleep(5 * time.Millisecond) // so that it begins at rest
	block(&ball{})
	justSent.Wait() // or the sends from outside would wake a loop, which would find those too
	sendTo(sends[neighbours/2:])
	if _, err = t.rate(); err == nil {
		milliseconds = slices.Max(waits[:]).Seconds() * 1000
	}
	return milliseconds, errors.Join(err, c.close())
}
