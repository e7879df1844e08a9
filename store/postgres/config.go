package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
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
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec // which prepares nothing
	conn.ValidateConnect = checkServer
	conn.OnNotice = noteCancelledWait
	return config, nil
}

// takeSearchPath removes the URL's search path from what a connection starts with, since a pooler refuses it there.
func takeSearchPath(config *pgxpool.Config) string {
	path := config.ConnConfig.RuntimeParams["search_path"]
	delete(config.ConnConfig.RuntimeParams, "search_path")
	return path
}

// serverColumns are what judgeServer takes.
const serverColumns = "pg_is_in_recovery(), current_setting('fsync')"

func judgeServer(row [][]byte) error {
	switch {
	case string(row[0]) == "t":
		return errors.New("the server is a standby, and the store needs the primary")
	case string(row[1]) != "on":
		return errors.New("the server has fsync off, so it could lose what it acknowledges: turn that on")
	}
	return nil
}

// checkServer runs for each connection, since a restart or a failover may change the answer. If the URL has several
// hosts, an error moves on to the next.
func checkServer(ctx context.Context, conn *pgconn.PgConn) error {
	result := conn.ExecParams(ctx, "SELECT "+serverColumns+", pg_backend_pid()", nil, nil, nil, nil).Read()
	if result.Err != nil {
		return result.Err
	}
	row := result.Rows[0]
	// A pooler greets a client with a process ID of its own making, since no one process will serve it.
	pooled := string(row[2]) != strconv.FormatUint(uint64(conn.PID()), 10)
	conn.CustomData()[sessionKey] = &session{pooled: pooled, prepared: map[string]string{}}
	return judgeServer(row)
}
