package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"
	"text/tabwriter"
	"time"
)

const (
	window         = 500 // messages between acknowledgements; two windows are in flight
	ringActors     = 1000
	ringTokens     = 100
	subscribers    = 100
	senders        = 100
	faninWindow    = 50      // two for each sender are in flight
	liveTimers     = 100_000 // that are an hour away
	shortTimers    = 10_000  // that fire meanwhile, and are set again
	timerDelay     = time.Millisecond
	pipelineStages = 4
	pipelineTokens = 64
	stageWork      = 5 * time.Microsecond
	skewActors     = 9 // the first and the last compute, and a rotation over 2, 4 or 8 loops deals those the same one
	skewWork       = 200 * time.Microsecond
	patience       = 30 * time.Second
)

// ball is the body of every message. It is a pointer, so no contender allocates to send it.
type ball struct {
	hops      int
	due, sent time.Time // only for latency
}

// trial is one run of a workload. A contender sets up, calls begin, and has its actors report what they counted.
type trial struct {
	n        int // operations to do
	began    time.Time
	counted  atomic.Int64
	reports  atomic.Int64 // still to come
	finished chan error
}

func (t *trial) begin(reports int) {
	t.reports.Store(int64(reports))
	runtime.GC()
	t.began = time.Now()
}

func (t *trial) report(count int) {
	t.counted.Add(int64(count))
	if t.reports.Add(-1) == 0 {
		t.finish(nil)
	}
}

func (t *trial) check(err error) {
	if err != nil {
		t.finish(err)
	}
}

func (t *trial) finish(err error) {
	select {
	case t.finished <- err:
	default:
	}
}

// rate waits for the reports and returns millions of operations a second.
func (t *trial) rate() (float64, error) {
	select {
	case err := <-t.finished:
		elapsed := time.Since(t.began)
		if counted := t.counted.Load(); err == nil && counted != int64(t.n) {
			err = fmt.Errorf("counted %d of %d", counted, t.n)
		}
		return float64(t.n) / elapsed.Seconds() / 1e6, err
	case <-time.After(2 * patience):
		return 0, errors.New("it did not finish")
	}
}

// contender is one way to run the workloads. Each method starts one, and close undoes it.
type contender interface {
	pingpong(*trial)
	stream(*trial)
	ring(*trial)
	fanout(*trial)
	request(*trial)
	ask(*trial)
	spawn(*trial)
	blocking(*trial)
	fanin(*trial)
	timers(*trial)
	pipeline(*trial)
	skew(*trial)
	// probe starts an actor that passes what it is sent to seen.
	probe(t *trial, seen func(*ball)) (send func(*ball))
	// scatter starts an actor for each handler, and a sender. On send, the sender gives each a ball, in order.
	scatter(t *trial, handlers []func(*ball)) (send func())
	close() error
}

type workload struct {
	name    string
	n, unit int // n is rounded to a multiple of unit
	start   func(contender, *trial)
}

var workloads = []workload{
	{"pingpong", 500_000, 1, contender.pingpong},
	{"stream", 5_000_000, 2 * window, contender.stream},
	{"ring", 5_000_000, ringTokens, contender.ring},
	{"fanout", 5_000_000, 2 * window * subscribers, contender.fanout},
	{"request", 200_000, 1, contender.request},
	{"ask", 200_000, 1, contender.ask},
	{"spawn", 100_000, 1, contender.spawn},
	{"blocking", 100_000, 1, contender.blocking},
	{"fanin", 5_000_000, 2 * faninWindow * senders, contender.fanin},
	{"timers", 1_000_000, 1, contender.timers},
	{"pipeline", 40_000, pipelineTokens, contender.pipeline},
	{"skew", 2_000, 2, contender.skew},
}

type entrant struct {
	name string
	make func() (contender, error)
}

const oneGroup = "one-group"

var contenders = []entrant{
	{"channels", newChannels},
	{"protoactor", newStock},
	{"vertigo", func() (contender, error) { return newVerticles("") }},
	{oneGroup, func() (contender, error) { return newVerticles("bench") }},
}

func workloadNames() []string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// chosen returns the contenders, or the one that -contender names.
func chosen(opts options) []entrant {
	return slices.DeleteFunc(slices.Clone(contenders), func(c entrant) bool { return opts.contender != "" && opts.contender != c.name })
}

func runWorkloads(out io.Writer, opts options) error {
	wanted := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !opts.wants(w.name) })
	return printRates(out, opts, "millions a second", 1, chosen(opts), wanted)
}

// printRates runs each workload on each entrant, and prints a table of their millions a second, multiplied by scale.
func printRates(out io.Writer, opts options, title string, scale float64, entrants []entrant, loads []workload) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%s (to channels, to protoactor)\t", title)
	for _, c := range entrants {
		fmt.Fprintf(table, "%s\t", c.name)
	}
	fmt.Fprintln(table)
	for _, w := range loads {
		rates, err := compare(opts, entrants, func(c entrant) (float64, error) {
			rate, err := w.once(c.make, opts)
			if err != nil {
				return 0, fmt.Errorf("%s on %s: %w", w.name, c.name, err)
			}
			return rate, nil
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t", w.name)
		for i, rate := range rates {
			fmt.Fprintf(table, "%.3g", rate*scale)
			if i >= 2 {
				fmt.Fprintf(table, " (%.2fx, %.2fx)", rate/rates[0], rate/rates[1])
			}
			fmt.Fprint(table, "\t")
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func (w workload) once(makeContender func() (contender, error), opts options) (float64, error) {
	stepsPerNanosecond()
	c, err := makeContender()
	if err != nil {
		return 0, err
	}
	t := &trial{n: max(1, opts.size(w.n)/w.unit) * w.unit, finished: make(chan error, 1)}
	w.start(c, t)
	rate, err := t.rate()
	if err = errors.Join(err, c.close()); err == nil && t.counted.Load() != int64(t.n) {
		err = errors.New("a message came more than once")
	}
	return rate, err
}

// windows meters a sender: each call of next sends one window, until all are sent.
type windows struct {
	left, size int
	send       func()
}

func (w *windows) next() {
	if w.left == 0 {
		return
	}
	w.left--
	for range w.size {
		w.send()
	}
}

// rearming keeps a number of timers live: each that fires is set again, until n have fired.
type rearming struct {
	trial      *trial
	arm        func()
	set, fired int
}

func (r *rearming) start() {
	for ; r.set < min(shortTimers, r.trial.n); r.set++ {
		r.arm()
	}
}

func (r *rearming) fire() {
	r.fired++
	if r.fired >= r.trial.n {
		r.trial.report(r.fired)
	} else if r.set < r.trial.n {
		r.set++
		r.arm()
	}
}

// faninCounts counts what a fan-in's consumer gets. A ball's hops say which sender it is from.
type faninCounts struct {
	trial  *trial
	seen   int
	counts [senders]int
}

// add reports whether the ball's sender is due an acknowledgement.
func (t *faninCounts) add(b *ball) bool {
	t.counts[b.hops]++
	t.seen++
	if t.seen >= t.trial.n {
		t.trial.report(t.seen)
	}
	return t.counts[b.hops]%faninWindow == 0 && t.counts[b.hops] < t.trial.n/senders
}
