package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// A commit waits for a synchronous standby after the primary has flushed it. If that wait is cancelled, or the primary
// restarts, everybody sees a commit that a failover would lose. This file keeps such a commit from counting.

// errUnconfirmed leaves a commit's outcome open.
var errUnconfirmed = errors.New("the wait for PostgreSQL's synchronous standby was cancelled")

// noteCancelledWait is told of the server's warnings. The server answers a cancelled wait with success and a warning,
// whose code is the general one and whose text may be translated.
func noteCancelledWait(conn *pgconn.PgConn, notice *pgconn.Notice) {
	s := sessionOf(conn)
	if s != nil && notice.SeverityUnlocalized == "WARNING" && notice.File == "syncrep.c" {
		s.unconfirmed = true
	}
}

// confirmSQL follows a read in its transaction. Where there are synchronous standbys, it logs an empty message, which
// takes no lock and leaves no row. The read then ends as a commit does: once they have the log up to there, and so all
// that it has seen. A separate commit would prove nothing, since a failover could come in between.
const confirmSQL = `
	SELECT pg_logical_emit_message(true, 'vertigo', ''::text),
		CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END
	WHERE current_setting('synchronous_standby_names') <> ''`

// needsConfirming reports whether a read of a record must wait for a standby. One of a receipt need not: a call that
// has looked up its ID succeeds only by a commit, which follows all that it has read. An entity's record is not such a
// one, since reads of a state or of a workflow's run show it to their callers with no commit.
func needsConfirming(key storage.Key) bool { return key.Table != storage.Receipts }
