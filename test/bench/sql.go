package main

import (
	"database/sql"
	"errors"
	"fmt"
	"io"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
)

const (
	sqlConnections = 50
	sqlRows        = 10_000
)

// runSQL has each handler make a query through database/sql, as it would in any Go program.
func runSQL(out io.Writer, opts options, s *servers) error {
	if s.postgres == nil { // -store has named another
		return nil
	}
	return s.withSite(func(at *site) error {
		db, err := sql.Open("pgx", at.databaseURL)
		if err != nil {
			return err
		}
		db.SetMaxOpenConns(sqlConnections)
		db.SetMaxIdleConns(sqlConnections)
		return errors.Join(compareQueries(out, opts, db), db.Close())
	})
}

func compareQueries(out io.Writer, opts options, db *sql.DB) error {
	_, err := db.Exec(fmt.Sprintf(`
		CREATE TABLE squares (key integer PRIMARY KEY, square integer NOT NULL);
		INSERT INTO squares SELECT key, key * key FROM generate_series(0, %d) AS key;
		ANALYZE squares`, sqlRows-1))
	if err != nil {
		return err
	}
	wait := func(_, _ int) error {
		_, err := db.Exec("SELECT pg_sleep($1)", sleepFor.Seconds())
		return err
	}
	lookUp := func(actor, message int) error { return checkSquare(db, (message*sleepers+actor)%sqlRows) }
	queries := []blockingLoad{
		{fmt.Sprintf("sql, pg_sleep for %v, %d connections", sleepFor, sqlConnections), 100, wait},
		{fmt.Sprintf("sql, an indexed select, %d connections", sqlConnections), 200, lookUp},
	}
	for _, query := range queries { // which connects, and prepares the statements
		_, err = perSecond(sqlConnections, opts.size(20), query.call)
		if err != nil {
			return err
		}
	}
	return compareBlocking(out, opts, queries...)
}

func checkSquare(db *sql.DB, key int) error {
	var square int
	err := db.QueryRow("SELECT square FROM squares WHERE key = $1", key).Scan(&square)
	if err == nil && square != key*key {
		return fmt.Errorf("row %d holds %d", key, square)
	}
	return err
}
