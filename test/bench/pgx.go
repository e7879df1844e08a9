package main

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/store/postgres"
)

const pgxCallers = 64

// runPgx compares turns on one node with what a user would write by hand: one UPDATE for each call, each caller on a
// row and a connection of its own.
func runPgx(out io.Writer, opts options, s *servers) error {
	if s.postgres == nil { // -store has named another
		return nil
	}
	return s.withSite(func(at *site) error {
		pool, err := openPool(at.databaseURL, pgxCallers, fmt.Sprintf(`
			CREATE TABLE tallies (key integer PRIMARY KEY, count integer NOT NULL, padding text NOT NULL);
			INSERT INTO tallies SELECT key, 0, '' FROM generate_series(0, %d) AS key`, pgxCallers-1))
		if err != nil {
			return err
		}
		defer pool.Close()
		kept, err := postgres.Open(context.Background(), at.databaseURL)
		if err != nil {
			return err
		}
		return withTallies(vertigo.WithStore(kept), func(ctx *vertigo.Context) error { return compareWithPgx(out, opts, pool, ctx) })
	})
}

// openPool connects with so many connections at most, and runs the statements that make the tables.
func openPool(url string, connections int, tables string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(connections)
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(context.Background(), tables)
	if err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

func compareWithPgx(out io.Writer, opts options, pool *pgxpool.Pool, ctx *vertigo.Context) error {
	type load struct {
		name string
		call func(caller, i int) error
	}
	loads := []load{
		{"one UPDATE for each call", func(caller, _ int) error {
			const update = "UPDATE tallies SET count = count + 1, padding = $2 WHERE key = $1 RETURNING count"
			return pool.QueryRow(ctx, update, caller, padding).Scan(new(int))
		}},
		{"turns", func(caller, i int) error { return incrementHot(ctx, caller, i) }},
		{"turns with IDs", func(caller, i int) error { return incrementOnce(ctx, caller, i) }},
	}
	for _, l := range loads { // which connects, and loads the keys
		if _, err := perSecond(pgxCallers, opts.size(20), l.call); err != nil {
			return err
		}
	}
	rates, err := compare(opts, loads, func(l load) (float64, error) { return perSecond(pgxCallers, opts.size(250), l.call) })
	for i, rate := range rates {
		fmt.Fprintf(out, "pgx, %d callers, %s: %.0f a second (%.2fx)\n", pgxCallers, loads[i].name, rate, rate/rates[0])
	}
	return err
}
