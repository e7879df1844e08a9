package postgres

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// layout is the version of the tables and procedures that layoutSQL creates.
const layout = 1

//go:embed layout.sql
var layoutSQL string

// ensureLayout creates the tables unless they are there, so a role needs the right to create only once.
//
// The script is one message and one transaction. Of several nodes that run it at once, the others wait for the
// first at its first table, fail, and then find what it has made.
func ensureLayout(ctx context.Context, conn *pgx.Conn) error {
	version, err := readLayout(ctx, conn)
	if codeOf(err) == undefinedTable {
		_, failure := conn.PgConn().Exec(ctx, layoutSQL).ReadAll()
		if version, err = readLayout(ctx, conn); err != nil && failure != nil {
			return fmt.Errorf("creating the tables: %w", failure)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("reading vertigo_layout: %w", err)
	case version > layout:
		return fmt.Errorf("the tables have layout %d, and this program knows up to %d: upgrade it", version, layout)
	case version < 1:
		return fmt.Errorf("the table vertigo_layout is damaged: it has no version above %d", version)
	}
	return nil
}

func readLayout(ctx context.Context, conn *pgx.Conn) (version int, err error) {
	err = conn.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM vertigo_layout").Scan(&version)
	return version, err
}
