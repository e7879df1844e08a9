package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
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
	return slices.DeleteFunc(slices.Clone(contenders), func(c entrant) bool {
		return c.name == oneGroup || opts.contender != "" && opts.contender != c.name
	})
}

func compareBlocking(out io.Writer, opts options, loads ...blockingLoad) error {
	entrants := mayBlock(opts)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "thousands a second on %d actors (to channels, to protoactor)\t", sleepers)
	for _, c := range entrants {
		fmt.Fprintf(table, "%s\t", c.name)
	}
	fmt.Fprintln(table)
	for _, load := range loads {
		rates, err := compare(opts, entrants, func(c entrant) (float64, error) { return load.once(c, opts) })
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t", load.name)
		for i, rate := range rates {
			fmt.Fprintf(table, "%.3g", rate*1000)
			if i >= 2 {
				fmt.Fprintf(table, " (%.2fx, %.2fx)", rate/rates[0], rate/rates[1])
			}
			fmt.Fprint(table, "\t")
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

// once returns millions of messages a second.
func (l blockingLoad) once(c entrant, opts options) (float64, error) {
	rate, err := workload{l.name, l.each * sleepers, sleepers, l.start}.once(c.make, opts)
	if err != nil {
		return 0, fmt.Errorf("%s on %s: %w", l.name, c.name, err)
	}
	return rate, nil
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
