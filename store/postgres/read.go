package postgres

import (
	"context"
	"math"
	"slices"
	"strings"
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

	// keysSQL and scanSQL have the blanks that newRangeSQL fills.
	keysSQL = `
		SELECT id, item FROM vertigo_records
		WHERE letter = $1 AND name = $2 AND shard = $3 AND (id, item) >= ($4, $5) AND id < $6 ORDER BY {order} LIMIT $7`

	// scanSQL steps from row to row, because a running sum would not stop the server at the limit in bytes. A row
	// past the page has no value, and says that there is more.
	scanSQL = `
		WITH RECURSIVE page (place, id, item, version, expires, value, size) AS (
			(SELECT 1::bigint, id, item, version, expires, value, (length(id) + length(item) + length(value))::bigint
			FROM vertigo_records
			WHERE letter = $1 AND name = $2 AND shard = $3 AND (id, item) >= ($4, $5) AND id < $6 ORDER BY {order} LIMIT 1)
			UNION ALL
			SELECT page.place + 1, r.id, r.item, r.version, r.expires,
				CASE WHEN page.place IS DISTINCT FROM $7 AND page.size < $8 THEN r.value END,
				page.size + length(r.id) + length(r.item) + length(r.value)
			FROM page, LATERAL (
				SELECT id, item, version, expires, value FROM vertigo_records
				WHERE letter = $1 AND name = $2 AND shard = $3 AND {rest}
				ORDER BY {order} LIMIT 1
			) AS r
			WHERE page.value IS NOT NULL
		) SELECT id, item, version, value, (extract(epoch FROM expires - clock_timestamp()) * 1000000)::bigint FROM page`

	// shardsSQL and namesSQL search the index once for each result. DISTINCT would read every key.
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

// rangeSQL is the statements that read a range in one direction.
type rangeSQL struct{ keys, scan string }

var (
	forwardSQL  = newRangeSQL("id, item", "(id, item) > (page.id, page.item) AND id < $6")
	backwardSQL = newRangeSQL("id DESC, item DESC", "(id, item) < (page.id, page.item) AND (id, item) >= ($4, $5)")
)

// newRangeSQL takes the order of the rows, and the condition for the rest of the range after a row of the page.
func newRangeSQL(order, rest string) rangeSQL {
	blanks := strings.NewReplacer("{order}", order, "{rest}", rest)
	return rangeSQL{keys: blanks.Replace(keysSQL), scan: blanks.Replace(scanSQL)}
}

func sqlFor(r storage.Range) rangeSQL {
	if r.Backward {
		return backwardSQL
	}
	return forwardSQL
}

// duration converts microseconds. The result is at least 1 ns.
func duration(microseconds int64) time.Duration {
	return max(time.Duration(min(max(microseconds, 0), math.MaxInt64/1000))*time.Microsecond, 1)
}

// found returns a row's record. What is left of its TTL is in microseconds.
func found(value []byte, version int64, left pgtype.Int8) storage.Record {
	record := storage.Record{Found: true, Value: value, Version: uint64(version)}
	if left.Valid {
		record.TTL = duration(left.Int64)
	}
	return record
}

func (b *backend) Get(ctx context.Context, keys []storage.Key) (records []storage.Record, err error) {
	columns := newKeyColumns(len(keys))
	for _, key := range keys {
		columns.add(key)
	}
	q := query{sql: getSQL, parameters: columns.parameters(), skipsConfirming: !slices.ContainsFunc(keys, needsConfirming)}
	err = b.read(ctx, q, func(rows pgx.Rows) error {
		records = make([]storage.Record, len(keys))
		var place, version int64
		var value []byte
		var left pgtype.Int8
		_, err := pgx.ForEachRow(rows, []any{&place, &version, &value, &left}, func() error {
			records[place-1] = found(value, version, left)
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

func list[T any](ctx context.Context, b *backend, scan pgx.RowToFunc[T], sql string, parameters ...parameter) (all []T, err error) {
	err = b.read(ctx, query{sql: sql, parameters: parameters}, func(rows pgx.Rows) (err error) {
		all, err = pgx.CollectRows(rows, scan)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// rangeParameters returns the first seven of keysSQL and scanSQL.
func rangeParameters(r storage.Range) []parameter {
	from, beforeID := r.Bounds()
	limit := parameter{oid: pgtype.Int8OID}
	if r.Limit > 0 {
		limit = bigint(r.Limit)
	}
	return []parameter{letter(r.Table), bytea(r.Name), integer(r.Shard), bytea(from.ID), bytea(from.Item), bytea(beforeID), limit}
}

func (b *backend) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	return list(ctx, b, func(row pgx.CollectableRow) (storage.Key, error) {
		var id, item []byte
		err := row.Scan(&id, &item)
		return storage.Key{Partition: r.Partition, ID: string(id), Item: string(item)}, err
	}, sqlFor(r).keys, rangeParameters(r)...)
}

func (b *backend) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	entries, err := list(ctx, b, func(row pgx.CollectableRow) (storage.Entry, error) {
		var id, item, value []byte
		var version int64
		var left pgtype.Int8
		if err := row.Scan(&id, &item, &version, &value, &left); err != nil || value == nil {
			return storage.Entry{}, err
		}
		key := storage.Key{Partition: r.Partition, ID: string(id), Item: string(item)}
		return storage.Entry{Key: key, Record: found(value, version, left)}, nil
	}, sqlFor(r).scan, append(rangeParameters(r), bigint(maxBytes))...)
	if err != nil {
		return storage.Page{}, err
	}
	if last := len(entries) - 1; last >= 0 && !entries[last].Found {
		return storage.Page{Entries: entries[:last], More: true}, nil
	}
	return storage.Page{Entries: entries}, nil
}

func (b *backend) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return list(ctx, b, pgx.RowTo[uint16], shardsSQL, letter(table), bytea(name))
}

func (b *backend) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return list(ctx, b, func(row pgx.CollectableRow) (string, error) {
		name, err := pgx.RowTo[[]byte](row)
		return string(name), err
	}, namesSQL, letter(table))
}
