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
// password file, as for psql. The parameter search_path chooses the schema, and pool_max_conns the most connections
// for reads, 4 unless set. Commits have two more.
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
	b, err := newBackend(config)
	if err != nil {
		return nil, err
	}
	if err := b.use(ctx, b.writers, ensureLayout); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}
