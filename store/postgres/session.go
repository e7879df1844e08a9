package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// settings override the database's defaults. Every statement has one good plan, by the index, and a connection keeps
// the plan that it made while the table was small. A warning is the only sign of errUnconfirmed.
var settings = [][2]string{
	{"plan_cache_mode", "force_generic_plan"},
	{"enable_seqscan", "off"},
	{"enable_bitmapscan", "off"},
	{"enable_sort", "off"},
	{"max_parallel_workers_per_gather", "0"},
	{"jit", "off"},
	{"client_min_messages", "warning"},
}

// applySettings returns an expression that applies the settings, to the transaction if local and else to the session.
// It takes the search path from the parameter with that number.
func applySettings(local bool, pathParameter int) string {
	var sql strings.Builder
	fmt.Fprintf(&sql, "concat(set_config('search_path', $%d, %t)", pathParameter, local)
	for _, setting := range settings {
		fmt.Fprintf(&sql, ", set_config('%s', '%s', %t)", setting[0], setting[1], local)
	}
	return sql.String() + ")"
}

var (
	directSetupSQL = "SELECT set_config('default_transaction_isolation', 'read committed', false), " + applySettings(false, 1)
	// pooledSetupSQL checks the server as well, since a pooler can change that under an open connection.
	pooledSetupSQL = "SELECT " + serverColumns + ", " + applySettings(true, 1)

	binaryFormat = []int16{pgx.BinaryFormatCode}
)

// session runs statements on a connection, and belongs to whoever has that from the pool.
//
// A direct connection keeps its settings and prepared statements. A pooler lends a server's session to other programs
// between transactions, so there each transaction brings its own settings, and its statements have no names.
type session struct {
	conn   *pgx.Conn
	pooled bool
	schema string // quoted; empty until enter

	prepared    map[string]string // the names of statements, by their text
	unconfirmed bool              // the server has warned, during this round trip, that it stopped waiting for a standby
}

const sessionKey = "vertigo"

// sessionOf returns nil until checkServer has accepted the connection.
func sessionOf(conn *pgconn.PgConn) *session {
	s, _ := conn.CustomData()[sessionKey].(*session)
	return s
}

// enter makes the session use the store in a schema.
func (s *session) enter(ctx context.Context, schema string) error {
	if s.schema == schema {
		return nil
	}
	if !s.pooled {
		_, err := s.conn.PgConn().ExecParams(ctx, directSetupSQL, [][]byte{[]byte(searchPath(schema))}, nil, nil, nil).Close()
		if err != nil {
			return err
		}
	}
	s.schema = schema
	return nil
}

// searchPath names pg_temp, which would otherwise come first.
func searchPath(schema string) string { return schema + ", pg_temp" }

// queue adds a statement to a batch, and prepares it if the connection can keep it.
func (s *session) queue(ctx context.Context, batch *pgconn.Batch, sql string, parameters ...parameter) error {
	values := make([][]byte, len(parameters))
	oids := make([]uint32, len(parameters))
	for i, p := range parameters {
		values[i] = p.value
		oids[i] = p.oid
	}
	if s.pooled {
		batch.ExecParams(sql, values, oids, binaryFormat, binaryFormat)
		return nil
	}
	name, known := s.prepared[sql]
	if !known {
		name = "vertigo_" + strconv.Itoa(len(s.prepared))
		_, err := s.conn.PgConn().Prepare(ctx, name, sql, oids)
		if err != nil {
			return err
		}
		s.prepared[sql] = name
	}
	batch.ExecPrepared(name, values, binaryFormat, binaryFormat)
	return nil
}

// send runs a batch, as one transaction and one round trip, and gives its first results to the readers.
func (s *session) send(ctx context.Context, batch *pgconn.Batch, readers ...func(pgx.Rows) error) error {
	s.unconfirmed = false
	results := s.conn.PgConn().ExecBatch(ctx, batch)
	var readErr error
	for _, read := range readers {
		if !results.NextResult() {
			readErr = errors.New("the server gave no result")
			break
		}
		rows := pgx.RowsFromResultReader(s.conn.TypeMap(), results.ResultReader())
		readErr = read(rows)
		rows.Close()
		if readErr != nil {
			break
		}
	}
	err := results.Close()
	switch {
	case err != nil:
		return err
	case s.unconfirmed:
		return errUnconfirmed
	}
	return readErr
}

// query is a statement that only reads.
type query struct {
	sql        string
	parameters []parameter
	// skipsConfirming leaves out confirmSQL: see needsConfirming.
	skipsConfirming bool
}

func (s *session) query(ctx context.Context, q query, read func(pgx.Rows) error) error {
	var batch pgconn.Batch
	var readers []func(pgx.Rows) error
	if s.pooled {
		batch.ExecParams(pooledSetupSQL, [][]byte{[]byte(searchPath(s.schema))}, nil, nil, nil)
		readers = append(readers, s.checkPooledServer)
	}
	err := s.queue(ctx, &batch, q.sql, q.parameters...)
	if err == nil && !q.skipsConfirming {
		err = s.queue(ctx, &batch, confirmSQL)
	}
	if err != nil {
		return err
	}
	return s.send(ctx, &batch, append(readers, read)...)
}

func (s *session) checkPooledServer(rows pgx.Rows) error {
	if !rows.Next() {
		return rows.Err()
	}
	return judgeServer(rows.RawValues())
}

// procedure is one of those in layout.sql.
type procedure struct {
	name string
	// arguments has a %s in the place of a bigint that the procedure only writes.
	arguments string
}

// call runs a procedure, and scans what it returns into results.
func (s *session) call(ctx context.Context, p procedure, parameters []parameter, results ...any) error {
	unused := "NULL"
	if s.pooled {
		// A procedure can commit only if it is alone in its transaction, so the settings ride in an argument.
		parameters = append(parameters[:len(parameters):len(parameters)], text(searchPath(s.schema)))
		unused = "length(" + applySettings(true, len(parameters)) + ")"
	}
	var batch pgconn.Batch
	err := s.queue(ctx, &batch, "CALL "+s.schema+"."+p.name+fmt.Sprintf(p.arguments, unused), parameters...)
	if err != nil {
		return err
	}
	return s.send(ctx, &batch, scanRow(results...))
}

// scanRow returns the reader of a result that has one row.
func scanRow(results ...any) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		_, err := pgx.CollectExactlyOneRow(rows, func(row pgx.CollectableRow) (struct{}, error) {
			return struct{}{}, row.Scan(results...)
		})
		return err
	}
}
