package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	readConnections   = 4
	commitConnections = 2
	connectTimeout    = 5 * time.Second
	pingTimeout       = 2 * time.Second
)

// secrets matches a URL's password, and its query from the first password on.
var secrets = regexp.MustCompile(`(?s)^([a-z]+://[^:@]*):[^@]*(@)|[?&](?:ssl)?password=.*`)

// parseURL never quotes a password. pgx hides one only where it can tell it from the rest of the URL.
func parseURL(url string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the URL must begin with postgres://")
	}
	// Part of such a password would be taken for the host or the database, and errors name those.
	if user, after, found := strings.Cut(rest, "@"); found && (strings.ContainsAny(user, "/?#") || strings.Contains(after, "@")) {
		return nil, errors.New("the URL is ambiguous: in a password or a parameter, write @ as %40, / as %2F, ? as %3F and # as %23")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		if _, err := pgxpool.ParseConfig(secrets.ReplaceAllString(url, "$1$2")); err != nil {
			if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
				failure.ConnString = scheme + "://..." // without an @, a password passes for a port
			}
			return nil, fmt.Errorf("the URL is not valid: %w", err)
		}
		return nil, errors.New("the URL's password, or a parameter after it, is not valid: percent-encode special characters")
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = readConnections // pgx's default grows with the processors, and the server's limit does not
	}
	if config.PingTimeout == 0 {
		config.PingTimeout = pingTimeout
	}
	conn := config.ConnConfig
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "vertigo"
	}
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	conn.ValidateConnect = checkServer
	config.AfterConnect = prepareConnection
	return config, nil
}

// prepareConnection overrides the database's defaults. Every statement has one good plan, by the index, and a
// connection keeps the plan that it made while the table was small.
func prepareConnection(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, conn.Config().ConnectTimeout)
	defer cancel()
	return conn.PgConn().Exec(ctx, `
		SET default_transaction_isolation = 'read committed';
		SET plan_cache_mode = force_generic_plan;
		SET enable_seqscan = off;
		SET enable_bitmapscan = off;
		SET enable_sort = off;
		SET max_parallel_workers_per_gather = 0;
		SET jit = off`).Close()
}

// checkServer runs for each connection, since a restart or a failover may change the answer. If the URL has several
// hosts, an error moves on to the next.
func checkServer(ctx context.Context, conn *pgconn.PgConn) error {
	result := conn.ExecParams(ctx, "SELECT pg_is_in_recovery(), current_setting('fsync')", nil, nil, nil, nil).Read()
	switch {
	case result.Err != nil:
		return result.Err
	case string(result.Rows[0][0]) == "t":
		return errors.New("the server is a standby, and the store needs the primary")
	case string(result.Rows[0][1]) != "on":
		return errors.New("the server has fsync off, so it could lose what it acknowledges: turn that on")
	}
	return nil
}
