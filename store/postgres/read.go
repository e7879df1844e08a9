package postgres

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// The limit keeps the planner from making this a join, which might scan the table.
	getSQL = `
		SELECT keys.place, r.version, r.value, (extract(epoch FROM r.expires - clock_timestamp()) * 1000000)::bigint
		FROM unnest($1::"char"[], $2::bytea[], $3::integer[], $4::bytea[], $5::bytea[])
			WITH ORDINALITY AS keys (letter, name, shard, id, item, place),
		LATERAL (
			SELECT version, value, expires FROM vertigo_records
			WHERE (letter, name, shard, id, item) = (keys.letter, keys.name, keys.shard, keys.id, keys.item) LIMIT 1
		) AS r`

	keysSQL = `
		SELECT id, item FROM vertigo_records
		WHERE letter = $1 AND name = $2 AND shard = $3 AND (id, item) >= ($4, $5) ORDER BY id, item LIMIT $6`
	itemsSQL = `
		SELECT id, item FROM vertigo_records
		WHERE letter = $1 AND name = $2 AND shard = $3 AND id = $4 AND item >= $5 ORDER BY item LIMIT $6`

	// These two search the index once for each result. DISTINCT would read every key.
	shardsSQL = `
		WITH RECURSIVE found (shard) AS (
			SELECT -1
			UNION ALL
			SELECT (SELECT shard FROM vertigo_records WHERE letter = $1 AND name = $2 AND shard > found.shard ORDER BY shard LIMIT 1)
			FROM found WHERE shard IS NOT NULL
		) SELECT shard FROM found WHERE shard >= 0`
	namesSQL = `
		WITH RECURSIVE found (name) AS (
			(SELECT name FROM vertigo_records WHERE letter = $1 ORDER BY name LIMIT 1)
			UNION ALL
			SELECT (SELECT name FROM vertigo_records WHERE letter = $1 AND name > found.name ORDER BY name LIMIT 1)
			FROM found WHERE name IS NOT NULL
		) SELECT name FROM found WHERE name IS NOT NULL`
)

// keyColumns is keys as the arrays that a statement takes.
type keyColumns struct {
	letters           []byte
	shards            []int32
	names, ids, items [][]byte
}

func newKeyColumns(n int) *keyColumns {
	return &keyColumns{make([]byte, n), make([]int32, n), make([][]byte, n), make([][]byte, n), make([][]byte, n)}
}

func (c *keyColumns) set(i int, key storage.Key) {
	c.letters[i], c.shards[i] = byte(key.Table), int32(key.Shard)
	c.names[i], c.ids[i], c.items[i] = []byte(key.Name), []byte(key.ID), []byte(key.Item)
}

// arguments returns the columns and then the rest.
func (c *keyColumns) arguments(rest ...any) []any {
	return append([]any{pgtype.FlatArray[byte](c.letters), c.names, c.shards, c.ids, c.items}, rest...)
}

// duration converts microseconds. The result is at least 1 ns.
func duration(microseconds int64) time.Duration {
	return max(time.Duration(min(max(microseconds, 0), math.MaxInt64/1000))*time.Microsecond, 1)
}

func (b *backend) Get(ctx context.Context, keys []storage.Key) (records []storage.Record, err error) {
	columns := newKeyColumns(len(keys))
	for i, key := range keys {
		columns.set(i, key)
	}
	err = b.read(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		records = make([]storage.Record, len(keys))
		var place, version int64
		var value []byte
		var left pgtype.Int8
		rows, _ := conn.Query(ctx, getSQL, columns.arguments()...) // the rows have the error too
		_, err := pgx.ForEachRow(rows, []any{&place, &version, &value, &left}, func() error {
			records[place-1] = storage.Record{Found: true, Value: value, Version: uint64(version)}
			if left.Valid {
				records[place-1].TTL = duration(left.Int64)
			}
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

func list[T any](ctx context.Context, b *backend, scan pgx.RowToFunc[T], sql string, arguments ...any) (all []T, err error) {
	err = b.read(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql, arguments...) // the rows have the error too
		all, err = pgx.CollectRows(rows, scan)
		return err
	})
	return all, err
}

func (b *backend) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	sql, id, item := keysSQL, r.AfterID, r.AfterItem+"\x00" // the first key that can follow
	limit := pgtype.Int8{Int64: int64(r.Limit), Valid: r.Limit > 0}
	if r.ID != "" {
		sql, id = itemsSQL, r.ID
		switch {
		case r.AfterID < r.ID:
			item = ""
		case r.AfterID > r.ID:
			limit = pgtype.Int8{Valid: true}
		}
	}
	return list(ctx, b, func(row pgx.CollectableRow) (storage.Key, error) {
		var id, item []byte
		err := row.Scan(&id, &item)
		return storage.Key{Partition: r.Partition, ID: string(id), Item: string(item)}, err
	}, sql, byte(r.Table), []byte(r.Name), int32(r.Shard), []byte(id), []byte(item), limit)
}

func (b *backend) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return list(ctx, b, pgx.RowTo[uint16], shardsSQL, byte(table), []byte(name))
}

func (b *backend) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return list(ctx, b, func(row pgx.CollectableRow) (string, error) {
		name, err := pgx.RowTo[[]byte](row)
		return string(name), err
	}, namesSQL, byte(table))
}
