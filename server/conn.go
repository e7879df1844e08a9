package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/writebuf"
)

var (
	// ErrSlowReader is the error of a connection that DropSlowReaders has closed, and of a stream that [Events] has dropped.
	ErrSlowReader = errors.New("server: the peer reads too slowly, and its connection was closed")

	// errIdle is not a timeout, because a handler that reads again after a timeout would spin on its loop.
	errIdle = fmt.Errorf("server: the connection was idle for too long: %w", net.ErrClosed)
)

// writeChunk is the most that is written at once, so that a slow peer's progress is seen.
const writeChunk = 64 << 10

// Conn is a net.Conn for tasks: a read suspends only the task that makes it, and writes are buffered.
// Anywhere else it blocks as usual. In background work its waits end when that is cancelled.
// Its methods may be called from any goroutine.
type Conn struct {
	rt       *core.Runtime
	raw      net.Conn // closing it ends everything at once
	stream   net.Conn // raw, or TLS over it
	limits   limits
	hijacked bool // taken from net/http: it may idle while open, and outside tasks its reads are plain ones
	writes   writebuf.Buffer
	streak   writebuf.Streak
	open     executor.Latch
	active   atomic.Int64 // the timer.Instant when a byte last moved
	onClosed func()       // may be nil

	mu                           sync.Mutex
	timer                        *time.Timer // for the idle timeout and then the grace
	readDeadline, writeDeadline  time.Time
	interruptions, waitingWrites int
	writeTimer                   *time.Timer // runs while a write waits and there is a deadline
	halfClosed, inGrace, gone    bool
	ended                        error // what calls return from now on
}

// start completes a new Conn.
func (c *Conn) start() *Conn {
	c.open.Add(1)
	c.touch()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(c.limits.IdleTimeout, c.checkIdle)
	return c
}

func (c *Conn) touch() { c.active.Store(int64(c.rt.Now())) }

func (c *Conn) checkIdle() {
	left := c.limits.IdleTimeout - time.Duration(int64(c.rt.Now())-c.active.Load())
	c.mu.Lock()
	if c.hijacked && c.ended == nil {
		left = c.limits.IdleTimeout
	}
	over := left <= 0 || c.inGrace
	if !over && !c.gone {
		c.timer.Reset(left)
	}
	c.mu.Unlock()
	if over {
		c.fail(errIdle)
	}
}

func (c *Conn) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended
}

// Read waits for some bytes. Once the idle timeout or the server's grace has closed the connection, the error
// wraps net.ErrClosed.
func (c *Conn) Read(p []byte) (int, error) {
	for {
		n, err := c.readOnce(p)
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) || c.readOverdue() {
			return n, err
		}
		runtime.Gosched() // the interruption was meant for another read, which needs a moment to end
	}
}

func (c *Conn) readOnce(p []byte) (n int, err error) {
	if err := c.failure(); err != nil {
		executor.ConsumeBudget()
		return 0, err
	}
	var cause error
	if c.hijacked && executor.Current() == nil {
		n, err = c.stream.Read(p)
	} else if cause = offload(c.rt, func() { n, err = c.stream.Read(p) }, func() { c.countInterruptions(1) }); cause != nil {
		c.countInterruptions(-1)
	}
	if n > 0 {
		c.touch()
	}
	if err != nil {
		err = cmp.Or(c.failure(), cause, err)
	}
	return n, err
}

func (c *Conn) readOverdue() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return passed(c.readDeadline)
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// countInterruptions keeps the deadline in the past until every read that is being interrupted has ended.
// One that had not yet woken would otherwise wait on.
func (c *Conn) countInterruptions(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interruptions += n
	if c.ended == nil {
		_ = c.applyReadDeadline() // if that fails, it is closed and reads have ended
	}
}

// applyReadDeadline's caller holds mu.
func (c *Conn) applyReadDeadline() error {
	if c.interruptions > 0 || c.ended != nil {
		return c.raw.SetReadDeadline(time.Unix(1, 0))
	}
	return c.raw.SetReadDeadline(c.readDeadline)
}

// Close ends reads and writes at once. What is buffered is still sent. Closing again does nothing.
func (c *Conn) Close() error {
	c.end()
	c.writes.Refuse(net.ErrClosed)
	return nil
}

// end is Close, but lets the writes that are waiting finish.
func (c *Conn) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended != nil {
		return
	}
	c.ended = net.ErrClosed
	_ = c.applyReadDeadline() // if that fails, it is closed and reads have ended
	c.rt.Go(ioRole, func() {
		if c.writes.Wait(context.Background(), 0) == nil {
			closeGently(c.stream)
		}
		c.fail(net.ErrClosed)
	})
}

func (c *Conn) endWithinGrace() {
	c.end()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.gone && !c.inGrace {
		c.inGrace = true
		c.timer.Reset(c.limits.Grace)
	}
}

// fail closes the connection now, unless cause is nil.
func (c *Conn) fail(cause error) {
	c.mu.Lock()
	if cause == nil || c.gone {
		c.mu.Unlock()
		return
	}
	c.gone, c.ended = true, cmp.Or(c.ended, cause)
	c.timer.Stop()
	c.mu.Unlock()

	c.writes.Fail(cause)
	_ = c.raw.Close() // its users are given the cause
	if c.onClosed != nil {
		c.onClosed()
	}
	c.open.Done()
}

// LocalAddr is net.Conn's.
func (c *Conn) LocalAddr() net.Addr { return c.raw.LocalAddr() }

// RemoteAddr is net.Conn's.
func (c *Conn) RemoteAddr() net.Addr { return c.raw.RemoteAddr() }

// TLS returns the state of the finished handshake, or nil if the connection is not encrypted.
func (c *Conn) TLS() *tls.ConnectionState {
	if secured, ok := c.stream.(*tls.Conn); ok {
		return new(secured.ConnectionState())
	}
	return nil
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline is net.Conn's.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDeadline = t
	if c.ended != nil {
		return c.ended
	}
	return c.applyReadDeadline()
}
