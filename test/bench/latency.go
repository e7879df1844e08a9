package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

const probePeriod = 500 * time.Microsecond

// runLatency times probes to an idle actor, sent at a fixed rate, while two others run the stream workload.
func runLatency(out io.Writer, opts options) error {
	wanted, samples := opts.size(4000)*opts.rounds, make([][]time.Duration, len(contenders))
	for busy := true; busy; {
		busy = false
		for i, c := range contenders {
			if len(samples[i]) >= wanted {
				continue
			}
			more, err := probeBesideFlood(c.make, opts.size(5000)*2*window)
			if err != nil {
				return fmt.Errorf("latency on %s: %w", c.name, err)
			}
			samples[i], busy = append(samples[i], more...), true
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "µs beside a flood\tp50\tp99\tp99.9\t")
	for i, c := range contenders {
		slices.Sort(samples[i])
		fmt.Fprintf(table, "%s\t", c.name)
		for _, perMille := range []int{500, 990, 999} {
			fmt.Fprintf(table, "%.1f\t", samples[i][len(samples[i])*perMille/1000].Seconds()*1e6)
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

// probeBesideFlood times each probe from when it was due, so that a sender that was kept waiting hides nothing.
func probeBesideFlood(makeContender func() (contender, error), flood int) (samples []time.Duration, err error) {
	c, err := makeContender()
	if err != nil {
		return nil, err
	}
	var unseen sync.WaitGroup
	t, over := &trial{n: flood, finished: make(chan error, 1)}, make(chan error, 1)
	send := c.probe(t, func(b *ball) {
		samples = append(samples, time.Since(b.sent))
		unseen.Done()
	})
	c.stream(t)
	go func() {
		_, err := t.rate()
		over <- err
	}()
	for due := time.Now(); ; due = due.Add(probePeriod) {
		time.Sleep(time.Until(due))
		unseen.Add(1)
		if send(&ball{sent: due}); len(over) > 0 {
			break
		}
	}
	if err = <-over; err == nil {
		unseen.Wait()
	}
	return samples, errors.Join(err, c.close())
}
