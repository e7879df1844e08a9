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

// delay is a probe's time to its handler. From when it was due, it includes the time that the sending goroutine
// waited for its timer and a processor, so that a sender that was kept waiting hides nothing.
type delay struct{ fromSend, fromDue time.Duration }

// runLatency times probes to an idle actor, sent at a fixed rate, while two others run the stream workload.
func runLatency(out io.Writer, opts options) error {
	wanted, samples := opts.size(4000)*opts.rounds, make([][]delay, len(contenders))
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
	fmt.Fprintln(table, "µs beside a flood\tfrom send: p50\tp99\tp99.9\tfrom due: p50\tp99\tp99.9\t")
	for i, c := range contenders {
		var fromSend, fromDue []time.Duration
		for _, d := range samples[i] {
			fromSend, fromDue = append(fromSend, d.fromSend), append(fromDue, d.fromDue)
		}
		fmt.Fprintf(table, "%s\t", c.name)
		for _, times := range [][]time.Duration{fromSend, fromDue} {
			slices.Sort(times)
			for _, perMille := range []int{500, 990, 999} {
				fmt.Fprintf(table, "%.0f\t", times[len(times)*perMille/1000].Seconds()*1e6)
			}
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func probeBesideFlood(makeContender func() (contender, error), flood int) (samples []delay, err error) {
	c, err := makeContender()
	if err != nil {
		return nil, err
	}
	var unseen sync.WaitGroup
	t, over := &trial{n: flood, finished: make(chan error, 1)}, make(chan error, 1)
	send := c.probe(t, func(b *ball) {
		samples = append(samples, delay{time.Since(b.sent), time.Since(b.due)})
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
		send(&ball{due: due, sent: time.Now()})
		if len(over) > 0 {
			break
		}
	}
	if err = <-over; err == nil {
		unseen.Wait()
	}
	return samples, errors.Join(err, c.close())
}
