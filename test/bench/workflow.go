package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store/postgres"
)

// runLoad is so many runs, among so many callers. Each has a new key, and is started and then awaited.
type runLoad struct{ callers, runs int }

var (
	addThree  = workflow.New[int, int]("add-three")
	stepNames = []string{"first", "second", "third"}
)

func hostAddThree(ctx *vertigo.Context) error {
	return addThree.Host(ctx, func(r *workflow.Run, n int) (int, error) {
		for _, name := range stepNames {
			sum, err := workflow.Step(r, name, func(context.Context, string) (int, error) { return n + 1, nil })
			if err != nil {
				return 0, err
			}
			n = sum
		}
		return n, nil
	})
}

// runWorkflow compares runs of three trivial steps with other ways to have them on PostgreSQL, and elsewhere with plain turns.
func runWorkflow(out io.Writer, opts options, s *servers) error {
	loads := []runLoad{{1, opts.size(1000)}, {pgxCallers, opts.size(6400)}}
	if s.postgres != nil {
		return compareEngines(out, opts, s, loads)
	}
	for _, load := range loads {
		err := s.withSite(func(at *site) error { return compareWithTurns(out, opts, at, load) })
		if err != nil {
			return err
		}
	}
	return nil
}

// perSecond checks every result. A tenth as many runs come first, to connect and to prepare statements.
func (l runLoad) perSecond(run func(key string, input int) (int, error)) (float64, error) {
	checked := func(_, input int) error {
		result, err := run(rand.Text(), input)
		if err == nil && result != input+len(stepNames) {
			err = fmt.Errorf("a run returned %d, not %d", result, input+len(stepNames))
		}
		return err
	}
	_, err := perSecond(l.callers, max(1, l.runs/10/l.callers), checked)
	if err != nil {
		return 0, err
	}
	return perSecond(l.callers, max(1, l.runs/l.callers), checked)
}

func (l runLoad) onRuntime(ctx *vertigo.Context) (float64, error) {
	return l.perSecond(func(key string, input int) (int, error) {
		err := addThree.Start(ctx, key, input)
		if err != nil {
			return 0, err
		}
		return addThree.Await(ctx, key)
	})
}

func compareWithTurns(out io.Writer, opts options, at *site, load runLoad) error {
	ctx, err := at.startNode(hostTallies(), hostAddThree)
	if err != nil {
		return err
	}
	_, err = turnsPerSecond(ctx, load.callers, load.callers, load.runs/10) // which waits until the kind is served
	if err != nil {
		return err
	}
	rates, err := compare(opts, []bool{false, true}, func(runs bool) (float64, error) {
		if runs {
			return load.onRuntime(ctx)
		}
		return turnsPerSecond(ctx, load.callers, load.callers, 5*load.runs)
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "workflow on %s, %d at a time: %.0f runs a second, and %.0f plain turns (a run costs %.1f turns)\n",
		at.name, load.callers, rates[1], rates[0], rates[0]/rates[1])
	return nil
}

// engine is one way to have durable runs on PostgreSQL. It is one process, so Vertigo has no cluster.
type engine struct {
	name      string
	perSecond func(l runLoad, databaseURL string) (float64, error)
}

// compareEngines gives each measurement an empty database. The server has too few connections for all the pools at once.
func compareEngines(out io.Writer, opts options, s *servers, loads []runLoad) error {
	engines := []engine{{"Vertigo", runLoad.onPostgres}, {"pgx by hand", runLoad.byHand}}
	dbos, err := buildDBOS(opts.dbos, s.dir)
	if err != nil {
		fmt.Fprintf(out, "skipped workflow on DBOS: %v\n", err)
	}
	for _, load := range loads {
		entrants := engines
		if dbos != "" {
			entrants = slices.Concat(engines, dbos.engines(load.callers))
		}
		rates, err := compare(opts, entrants, func(e engine) (float64, error) { return e.once(s, load) })
		if err != nil {
			return err
		}
		for i, rate := range rates {
			fmt.Fprintf(out, "workflow on %s, %d at a time, %s: %.0f runs a second", s.name, load.callers, entrants[i].name, rate)
			if i > 0 {
				fmt.Fprintf(out, " (Vertigo has %.2fx)", rates[0]/rate)
			}
			fmt.Fprintln(out)
		}
	}
	return nil
}

func (e engine) once(s *servers, load runLoad) (rate float64, err error) {
	err = s.withSite(func(at *site) error {
		rate, err = e.perSecond(load, at.databaseURL)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", e.name, err)
	}
	return rate, nil
}

func (l runLoad) onPostgres(databaseURL string) (rate float64, err error) {
	kept, err := postgres.Open(context.Background(), databaseURL)
	if err != nil {
		return 0, err
	}
	rt, err := vertigo.New(vertigo.WithStore(kept))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()
	_, err = deploy.Func(rt.Context(), hostAddThree)
	if err != nil {
		return 0, err
	}
	return l.onRuntime(rt.Context())
}
