package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// closeTimeout is how long Close lets connections say goodbye. pgx would wait 15 s for a server that is silent.
const closeTimeout = time.Second

var errClosed = errors.New("the store is closed")

// backend is the storage.Backend.
type backend struct {
	// Commits have a pool of their own, so that no number of reads delays the renewal of a lease.
	readers, writers *pgxpool.Pool
	cutSockets       context.CancelFunc
	schema           string // quoted; open sets it, before any other call

	mu     sync.RWMutex // every call shares it; Close has it alone
	closed bool
}

func newBackend(config *pgxpool.Config) (_ *backend, err error) {
	b := new(backend)
	var sockets context.Context
	sockets, b.cutSockets = context.WithCancel(context.Background())
	config.ConnConfig.DialFunc = dialUntil(sockets, config.ConnConfig.DialFunc)
	if b.readers, err = pgxpool.NewWithConfig(sockets, config); err != nil {
		b.cutSockets()
		return nil, err
	}
	config = config.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = commitConnections, 0, 0
	if b.writers, err = pgxpool.NewWithConfig(sockets, config); err != nil {
		b.cutSockets()
		b.readers.Close()
		return nil, err
	}
	return b, nil
}

func (b *backend) Traits() storage.Traits {
	return storage.Traits{Name: "PostgreSQL", Readers: int(b.readers.Stat().MaxConns())}
}

// errLost marks the failure of a call whose connection broke.
var errLost = errors.New("the connection to PostgreSQL was lost")

// use lends fn a connection.
func (b *backend) use(ctx context.Context, pool *pgxpool.Pool, fn func(*session) error) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.closed {
		return errClosed
	}
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	s := sessionOf(conn.Conn().PgConn())
	s.conn = conn.Conn()
	err = s.enter(ctx, b.schema)
	if err == nil {
		err = fn(s)
	}
	// Through a pooler the isolation level is the database's. A transaction that fails so has lost to one that succeeded.
	for codeOf(err) == serializationFailure && ctx.Err() == nil {
		err = fn(s)
	}
	if err == nil || !conn.Conn().IsClosed() || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	// What broke one connection has probably broken the others, and each would fail a call of its own.
	b.readers.Reset()
	b.writers.Reset()
	return fmt.Errorf("%w: %w", errLost, err)
}

// repeatable is use for what is safe to repeat. It tries a new connection if the one from the pool turns out to be dead.
func (b *backend) repeatable(ctx context.Context, fn func(*session) error) error {
	err := b.use(ctx, b.readers, fn)
	if errors.Is(err, errLost) && ctx.Err() == nil {
		err = b.use(ctx, b.readers, fn)
	}
	return err
}

// read may call fn more than once.
func (b *backend) read(ctx context.Context, q query, fn func(pgx.Rows) error) error {
	return b.repeatable(ctx, func(s *session) error { return s.query(ctx, q, fn) })
}

func (b *backend) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.closed = true
		defer b.cutSockets()
		defer time.AfterFunc(closeTimeout, b.cutSockets).Stop()
		b.readers.Close()
		b.writers.Close()
	}
	return nil
}

// dialUntil returns a dialer whose attempts and sockets end with life.
func dialUntil(life context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}
