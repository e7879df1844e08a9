package feedtable

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vertigo/vertigo/actor/entity"
)

type show struct{ Sold int }

var shows = entity.NewKind[show]("show")

const createTable = `CREATE TABLE shows (key text PRIMARY KEY, version bigint NOT NULL, state jsonb)`

// A deleted show keeps its row, with a null state, so that a repeat of an older change cannot bring it back.
const upsert = `INSERT INTO shows (key, version, state) VALUES ($1, $2, $3)
	ON CONFLICT (key) DO UPDATE SET version = excluded.version, state = excluded.state
	WHERE shows.version < excluded.version`

func copyShows(ctx context.Context, db *pgxpool.Pool, changes []entity.Change[show]) error {
	var batch pgx.Batch
	for _, change := range changes {
		batch.Queue(upsert, change.Key, change.Version, change.State)
	}
	return db.SendBatch(ctx, &batch).Close()
}

func tableFeed(db *pgxpool.Pool) entity.Option {
	return entity.Feed("table", func(ctx context.Context, changes []entity.Change[show]) error {
		return copyShows(ctx, db, changes)
	})
}
