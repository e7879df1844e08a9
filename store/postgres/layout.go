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

// openLayout returns the quoted name of the store's schema. It takes the URL's search path.
func openLayout(ctx context.Context, s *session, path string) (string, error) {
	found, err := surveyPath(ctx, s, path)
	if err != nil {
		return "", fmt.Errorf("following the search path: %w", err)
	}
	schema, err := found.chooseSchema()
	if err != nil {
		return "", err
	}
	schema = pgx.Identifier{schema}.Sanitize()
	return schema, ensureLayout(ctx, s.conn, schema)
}

// ensureLayout creates the tables unless they are there, so a role needs the right to create only once.
//
// The script is one message and one transaction. Of several nodes that run it at once, the others wait for the
// first at its first table, fail, and then find what it has made.
func ensureLayout(ctx context.Context, conn *pgx.Conn, schema string) error {
	version, err := readLayout(ctx, conn, schema)
	if codeOf(err) == undefinedTable {
		script := "SET LOCAL search_path = " + searchPath(schema) + ";\n" + layoutSQL +
			"COMMENT ON TABLE vertigo_layout IS '" + firstSchemaMark + "'"
		_, failure := conn.PgConn().Exec(ctx, script).ReadAll()
		version, err = readLayout(ctx, conn, schema)
		if err != nil && failure != nil {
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

func readLayout(ctx context.Context, conn *pgx.Conn, schema string) (version int, err error) {
	err = conn.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM "+schema+".vertigo_layout").Scan(&version)
	return version, err
}
