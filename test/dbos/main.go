// Dbos prints how many runs of a three-step workflow DBOS for Go ends in a second, for test/bench to compare with.
// It is a module of its own, so that Vertigo does not depend on DBOS.
//
//	go -C test/dbos run . -database URL [-callers N] [-runs N] [-pool N]
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

var stepNames = []string{"first", "second", "third"}

// options are the command line's.
type options struct {
	database            string
	callers, runs, pool int
}

func main() {
	var opts options
	flag.StringVar(&opts.database, "database", "", "the connection string of a PostgreSQL database")
	flag.IntVar(&opts.callers, "callers", 1, "how many goroutines each start a run and await it")
	flag.IntVar(&opts.runs, "runs", 1000, "how many runs are timed, among all the callers; a tenth as many come first")
	flag.IntVar(&opts.pool, "pool", 0, "how many connections DBOS may have; 0 leaves that to DBOS")
	flag.Parse()
	rate, err := measure(opts)
	if err != nil {
		fmt.Fprintln(os.Stderr, "dbos:", err)
		os.Exit(1)
	}
	fmt.Println(rate)
}

func measure(opts options) (rate float64, err error) {
	if opts.database == "" || opts.callers < 1 || opts.runs < 1 || opts.pool < 0 {
		return 0, errors.New("-database is needed, -callers and -runs must be positive, and -pool cannot be negative")
	}
	config, err := configure(opts)
	if err != nil {
		return 0, err
	}
	ctx, err := dbos.NewContext(context.Background(), config)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, dbos.Shutdown(ctx, time.Minute)) }()
	dbos.RegisterWorkflow(ctx, addThree)
	err = dbos.Launch(ctx)
	if err != nil {
		return 0, err
	}
	_, err = runsPerSecond(ctx, opts.callers, opts.runs/10) // which connects, and prepares the statements
	if err != nil {
		return 0, err
	}
	return runsPerSecond(ctx, opts.callers, opts.runs)
}

func configure(opts options) (dbos.Config, error) {
	config := dbos.Config{
		AppName: "bench",
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if opts.pool == 0 {
		config.DatabaseURL = opts.database
		return config, nil
	}
	pool, err := pgxpool.ParseConfig(opts.database)
	if err != nil {
		return config, err
	}
	pool.MaxConns = int32(opts.pool)
	config.SystemDBPool, err = pgxpool.NewWithConfig(context.Background(), pool)
	return config, err
}

func addThree(ctx dbos.Context, n int) (int, error) {
	for _, name := range stepNames {
		sum, err := dbos.RunAsStep(ctx, func(context.Context) (int, error) { return n + 1, nil }, dbos.WithStepName(name))
		if err != nil {
			return 0, err
		}
		n = sum
	}
	return n, nil
}

func runsPerSecond(ctx dbos.Context, callers, runs int) (float64, error) {
	var all errgroup.Group
	each := max(1, runs/callers)
	began := time.Now()
	for range callers {
		all.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = runOnce(ctx, i)
			}
			return err
		})
	}
	err := all.Wait()
	return float64(callers*each) / time.Since(began).Seconds(), err
}

// runOnce uses no queue, so the run begins at once in this process, and its result comes through a channel with no polling.
func runOnce(ctx dbos.Context, input int) error {
	handle, err := dbos.RunWorkflow(ctx, addThree, input, dbos.WithWorkflowID(rand.Text()))
	if err != nil {
		return err
	}
	result, err := handle.GetResult()
	if err == nil && result != input+len(stepNames) {
		err = fmt.Errorf("a run returned %d, not %d", result, input+len(stepNames))
	}
	return err
}
