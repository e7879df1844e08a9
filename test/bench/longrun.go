package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
)

const longRunKey = "only"

var (
	countUp = workflow.New[int, int]("count-up")
	goOn    = workflow.NewSignal[int](countUp, "go-on")
)

// longRun is a run that waits for a signal after its last step. Another runtime replays it, and ends it.
type longRun struct {
	steps         int
	tries, passes atomic.Int64
	stepped       chan none // closed when the first pass is past its last step
}

// runLongRun shows whether a step's cost, or its replay's, grows with the steps before it.
func runLongRun(out io.Writer, opts options, s *servers) error {
	sizes := []int{opts.size(1000), 10 * opts.size(1000)}
	replays := map[int][]float64{}
	totals, err := compare(opts, sizes, func(steps int) (float64, error) {
		var first, second time.Duration
		err := s.withSite(func(at *site) (err error) {
			run := &longRun{steps: steps, stepped: make(chan none)}
			first, err = run.untilItWaits(at)
			if err == nil {
				second, err = run.replayAndEnd(at)
			}
			return err
		})
		replays[steps] = append(replays[steps], second.Seconds()*1000)
		return (first + second).Seconds() * 1000, err
	})
	if err != nil {
		return err
	}
	short, long := median(replays[sizes[0]]), median(replays[sizes[1]])
	fmt.Fprintf(out, "longrun on %s, with one replay: %.1f ms for %d steps, and %.1f for %d (%.1fx); the replay alone, %.1f and %.1f (%.1fx)\n",
		s.name, totals[0], sizes[0], totals[1], sizes[1], totals[1]/totals[0], short, long, long/short)
	return nil
}

func (l *longRun) host(ctx *vertigo.Context) error {
	return countUp.Host(ctx, func(r *workflow.Run, steps int) (count int, err error) {
		pass := l.passes.Add(1)
		for range steps {
			count, err = workflow.Step(r, "add", func(context.Context, string) (int, error) {
				l.tries.Add(1)
				return count + 1, nil
			})
			if err != nil {
				return 0, err
			}
		}
		if pass == 1 {
			close(l.stepped)
		}
		extra, err := goOn.Wait(r, 24*time.Hour)
		return count + extra, err
	})
}

// untilItWaits times the steps. Opening and closing runtimes is left out, since a fixed cost would flatter the ratio.
func (l *longRun) untilItWaits(at *site) (time.Duration, error) {
	ctx, err := at.startNode(l.host)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = countUp.Start(ctx, longRunKey, l.steps)
	if err != nil {
		return 0, err
	}
	select {
	case <-l.stepped:
	case <-time.After(patience + time.Duration(l.steps)*100*time.Millisecond):
		return 0, fmt.Errorf("the run has tried %d of its %d steps, in %d passes", l.tries.Load(), l.steps, l.passes.Load())
	}
	took := time.Since(began)
	err = l.awaitItsWait(ctx)
	if err != nil {
		return 0, err
	}
	return took, at.closeNodes()
}

func (l *longRun) awaitItsWait(ctx context.Context) error {
	end := time.Now().Add(patience)
	for {
		status, err := countUp.Status(ctx, longRunKey)
		if err != nil || len(status.Steps) > l.steps {
			return err
		}
		if time.Now().After(end) {
			return fmt.Errorf("the run does not wait: it is %v, with %d steps", status.State, len(status.Steps))
		}
		time.Sleep(time.Millisecond)
	}
}

func (l *longRun) replayAndEnd(at *site) (time.Duration, error) {
	ctx, err := at.startNode()
	if err != nil {
		return 0, err
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	_, err = deploy.Func(ctx, l.host)
	if err != nil {
		return 0, err
	}
	err = goOn.Send(limited, longRunKey, 1)
	if err != nil {
		return 0, err
	}
	result, err := countUp.Await(limited, longRunKey)
	took := time.Since(began)
	if err == nil && (result != l.steps+1 || l.tries.Load() != int64(l.steps) || l.passes.Load() < 2) {
		err = fmt.Errorf("a run of %d steps returned %d, after %d tries in %d passes", l.steps, result, l.tries.Load(), l.passes.Load())
	}
	return took, err
}
