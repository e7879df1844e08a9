package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	commitSQL = "CALL vertigo_commit($1, $2, $3, $4, $5, $6, $7, $8, NULL)"
	sweepSQL  = "CALL vertigo_sweep(NULL, NULL)"

	commitTries = 3
	// sweepPause is the wait for expired records that another node has locked.
	sweepPause = 100 * time.Millisecond
)

// The server's error codes.
const (
	undefinedTable = "42P01"
	deadlock       = "40P01"
)

// refusals begin the codes of errors that come before a commit and that a retry would meet too: bad data, a
// constraint, a read-only database, a missing table or right, a full disk, and a limit. A cancellation or a lack of
// memory can also strike after the procedure has committed.
var refusals = []string{"22", "23", "25006", "42", "53100", "54"}

// codeOf returns the code with which the server failed a statement, and not the whole connection, or else "".
func codeOf(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.SeverityUnlocalized == "ERROR" {
		return failure.Code
	}
	return ""
}

func (b *backend) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	arguments := commitArguments(writes)
	var version int64
	err := b.use(ctx, b.writers, func(ctx context.Context, conn *pgx.Conn) (err error) {
		for range commitTries { // commits cannot deadlock with each other, but can with somebody's own transaction
			if err = conn.QueryRow(ctx, commitSQL, arguments...).Scan(&version); codeOf(err) != deadlock {
				break
			}
		}
		return err
	})
	switch code := codeOf(err); {
	case errors.Is(err, errClosed), slices.ContainsFunc(refusals, func(prefix string) bool { return strings.HasPrefix(code, prefix) }):
		return 0, fmt.Errorf("%w: %w", storage.ErrRefused, err)
	case err != nil:
		return 0, err
	case version == 0:
		return 0, storage.ErrConflict
	}
	return uint64(version), nil
}

// commitArguments returns the arguments of vertigo_commit, in layout.sql.
func commitArguments(writes []storage.Write) []any {
	n := len(writes)
	sorted := make([]*storage.Write, n)
	for i := range writes {
		sorted[i] = &writes[i]
	}
	slices.SortFunc(sorted, func(a, b *storage.Write) int { return a.Key.Compare(b.Key) })
	keys, values := newKeyColumns(n), make([][]byte, n)
	ttls, expected := make(pgtype.FlatArray[pgtype.Int8], n), make(pgtype.FlatArray[pgtype.Int8], n)
	for i, w := range sorted {
		keys.set(i, w.Key)
		switch {
		case w.Delete:
		case w.Value == nil:
			values[i] = []byte{}
		default:
			values[i] = w.Value
		}
		ttls[i] = pgtype.Int8{Int64: w.TTL.Microseconds() + 1, Valid: w.TTL != 0} // rounded up
		expected[i] = pgtype.Int8{Int64: int64(w.Version), Valid: w.Conditional}
	}
	return keys.arguments(values, ttls, expected)
}

func (b *backend) Sweep(ctx context.Context) (time.Duration, error) {
	var removed int64
	var wait pgtype.Int8
	switch err := b.read(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, sweepSQL).Scan(&removed, &wait)
	}); {
	case err != nil:
		return 0, err
	case !wait.Valid:
		return -1, nil
	case wait.Int64 > 0:
		return duration(wait.Int64), nil
	case removed == 0:
		return sweepPause, nil
	}
	return 0, nil
}
