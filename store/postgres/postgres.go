// Package postgres is a store in a PostgreSQL database, which any number of nodes can share. A commit returns once
// the server has flushed it.
package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// Open returns the store in the database at url, such as "postgres://shop@db.internal/shop?sslmode=verify-full",
// and creates its tables if need be. What the URL leaves out comes from the PG environment variables and the
// password file, as for psql. The store is in the first schema of the parameter search_path. pool_max_conns is the
// most connections for reads, 4 unless set, and commits have two more. The URL may be that of a pooler in transaction mode.
//
// It fails if the server cannot be reached, is a standby or has fsync off, or if the tables are from a newer
// version. Afterwards the store connects again whenever it has to. The context bounds only this call.
func Open(ctx context.Context, url string) (store.Store, error) {
	b, err := open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("postgres: opening the store: %w", err)
	}
	return storage.AsStore(b), nil
}

func open(ctx context.Context, url string) (*backend, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	path := takeSearchPath(config)
	b, err := newBackend(config)
	if err != nil {
		return nil, err
	}
	err = b.use(ctx, b.writers, func(s *session) (err error) {
		b.schema, err = openLayout(ctx, s, path)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}
