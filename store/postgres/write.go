package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vertigo/vertigo/internal/store/storage"
)

var (
	commitProcedure = procedure{"vertigo_commit", "($1, $2, $3, $4, $5, $6, $7, $8, %s)"}
	sweepProcedure  = procedure{"vertigo_sweep", "(%s, NULL)"}
)

const (
	commitTries = 3
	// sweepPause is the wait for expired records that another node has locked.
	sweepPause = 100 * time.Millisecond
)

// The server's error codes.
const (
	undefinedTable       = "42P01"
	serializationFailure = "40001"
	deadlock             = "40P01"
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
	parameters := commitParameters(writes)
	var version int64
	err := b.use(ctx, b.writers, func(s *session) (err error) {
		for range commitTries { // commits cannot deadlock with each other, but can with somebody's own transaction
			err = s.call(ctx, commitProcedure, parameters, &version)
			if codeOf(err) != deadlock {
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

// commitParameters returns the arguments of vertigo_commit, in layout.sql.
func commitParameters(writes []storage.Write) []parameter {
	n := len(writes)
	sorted := make([]*storage.Write, n)
	size := 0
	for i := range writes {
		sorted[i] = &writes[i]
		size += len(writes[i].Value)
	}
	slices.SortFunc(sorted, func(a, b *storage.Write) int { return a.Key.Compare(b.Key) })
	keys := newKeyColumns(n)
	values := newArray(pgtype.ByteaArrayOID, pgtype.ByteaOID, n, size)
	ttls := newArray(pgtype.Int8ArrayOID, pgtype.Int8OID, n, 8*n)
	expected := newArray(pgtype.Int8ArrayOID, pgtype.Int8OID, n, 8)
	for _, w := range sorted {
		keys.add(w.Key)
		if w.Delete {
			values.addNull()
		} else {
			addBytes(&values, w.Value)
		}
		ttls.addBigint(w.TTL.Microseconds()+1, w.TTL != 0) // rounded up
		expected.addBigint(int64(w.Version), w.Conditional)
	}
	return keys.parameters(values, ttls, expected)
}

func (b *backend) Sweep(ctx context.Context) (time.Duration, error) {
	var removed int64
	var wait pgtype.Int8
	err := b.repeatable(ctx, func(s *session) error { return s.call(ctx, sweepProcedure, nil, &removed, &wait) })
	switch {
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
