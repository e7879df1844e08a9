package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	sleepers = 200
	sleepFor = 2 * time.Millisecond
)

// blockingLoad is a workload in which every handler makes a call that blocks its goroutine.
type blockingLoad struct {
	name string
	each int // messages for each actor
	call func(actor, message int) error
}

func runSleepers(out io.Writer, opts options) error {
	sleep := func(_, _ int) error {
		time.Sleep(sleepFor)
		return nil
	}
	return compareBlocking(out, opts, blockingLoad{fmt.Sprintf("sleepers, time.Sleep for %v", sleepFor), 500, sleep})
}

// mayBlock returns the chosen contenders but for the loop group, whose handlers take turns by design.
func mayBlock(opts options) []entrant {
	return slices.DeleteFunc(chosen(opts), func(c entrant) bool { return c.name == oneGroup })
}

func compareBlocking(out io.Writer, opts options, loads ...blockingLoad) error {
	var rows []workload
	for _, l := range loads {
		rows = append(rows, workload{l.name, l.each * sleepers, sleepers, l.start})
	}
	return printRates(out, opts, fmt.Sprintf("thousands a second on %d actors", sleepers), 1000, mayBlock(opts), rows)
}

func (l blockingLoad) start(c contender, t *trial) {
	each := t.n / sleepers
	var sends [sleepers]func(*ball)
	for i := range sends {
		seen := 0
		sends[i] = c.probe(t, func(*ball) {
			t.check(l.call(i, seen))
			seen++
			if seen >= each {
				t.report(seen)
			}
		})
	}
	b := &ball{}
	t.begin(sleepers)
	for range each {
		for _, send := range sends {
			send(b)
		}
	}
}
