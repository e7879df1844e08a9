package main

import (
	"context"
)

// byHand is the least that a user could write: an INSERT that starts a run, and an UPDATE for each step, of which the
// last ends it. Each caller has a connection. Nothing here would take up a run after a crash.
func (l runLoad) byHand(databaseURL string) (float64, error) {
	ctx := context.Background()
	pool, err := openPool(databaseURL, l.callers, "CREATE TABLE runs (key text PRIMARY KEY, steps integer NOT NULL, value integer NOT NULL)")
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	return l.perSecond(func(key string, n int) (int, error) {
		const update = "UPDATE runs SET steps = steps + 1, value = $3 WHERE key = $1 AND steps = $2 RETURNING value"
		_, err := pool.Exec(ctx, "INSERT INTO runs VALUES ($1, 0, $2)", key, n)
		for step := 0; step < len(stepNames) && err == nil; step++ {
			err = pool.QueryRow(ctx, update, key, step, n+1).Scan(&n)
		}
		return n, err
	})
}
