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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/outbox"
)

var (
	// ErrSlowReader is the error of a connection that DropSlowReaders has closed.
	ErrSlowReader = errors.New("server: the peer reads too slowly, and its connection was closed")

	// These are not timeouts, because a handler that reads again after a timeout would spin on its loop.
	errIdle    = fmt.Errorf("server: the connection was idle for too long: %w", net.ErrClosed)
	errOverdue = fmt.Errorf("server: a write was waiting at its deadline: %w", net.ErrClosed)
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
	writes   outbox.Outbox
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

func newConn(rt *core.Runtime, raw, stream net.Conn, l limits, onClosed func()) *Conn {
	c := &Conn{rt: rt, raw: raw, stream: stream, limits: l, onClosed: onClosed}
	c.open.Add(1)
	c.touch()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(l.IdleTimeout, c.checkIdle)
	return c
}

func (c *Conn) touch() { c.active.Store(int64(c.rt.Now())) }

func (c *Conn) checkIdle() {
	left := c.limits.IdleTimeout - time.Duration(int64(c.rt.Now())-c.active.Load())
	c.mu.Lock()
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
		return 0, err
	}
	cause := offload(c.rt, func() { n, err = c.stream.Read(p) }, func() { c.countInterruptions(1) })
	if cause != nil {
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
	if c.interruptions += n; c.ended == nil {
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

// Write buffers p, and then waits while more than the WriteBuffer is unsent. Writes go out whole and in the
// order made. If the deadline passes during the wait, the connection is closed. Tasks that share a lock must
// not hold it around a write that may wait: see [DropSlowReaders].
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	err := c.ended
	var size int
	switch {
	case err != nil:
	case c.halfClosed:
		err = net.ErrClosed
	case passed(c.writeDeadline):
		err = os.ErrDeadlineExceeded
	default:
		size, err = c.writes.Add(p) // under mu, so that it is never behind a close
	}
	c.mu.Unlock()
	if err != nil {
		return 0, err
	}
	if c.writes.Claim() {
		c.rt.Go(ioRole, func() { c.writes.Drain(c.send) })
	}
	switch {
	case size <= c.limits.WriteBuffer:
		return len(p), nil
	case !c.limits.DropSlowReaders:
		return len(p), c.awaitRoom()
	case size-len(p) > c.limits.WriteBuffer: // one large write does not make a reader slow
		c.fail(ErrSlowReader)
		return 0, ErrSlowReader
	}
	return len(p), nil
}

func (c *Conn) awaitRoom() error {
	c.countWaitingWrites(1)
	defer c.countWaitingWrites(-1)
	limit, _ := core.WaitLimit()
	err := c.writes.Wait(limit, c.limits.WriteBuffer)
	if errors.Is(err, errOverdue) {
		return os.ErrDeadlineExceeded
	}
	return err
}

func (c *Conn) countWaitingWrites(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waitingWrites += n
	c.setWriteTimer()
}

// setWriteTimer's caller holds mu.
func (c *Conn) setWriteTimer() {
	if c.writeTimer != nil {
		c.writeTimer.Stop()
		c.writeTimer = nil
	}
	if c.waitingWrites > 0 && !c.writeDeadline.IsZero() {
		c.writeTimer = time.AfterFunc(time.Until(c.writeDeadline), func() { c.fail(errOverdue) })
	}
}

func (c *Conn) send(batch []byte) error {
	for part := range slices.Chunk(batch, writeChunk) {
		if _, err := c.stream.Write(part); err != nil {
			return err
		}
		c.touch()
	}
	return nil
}

// CloseWrite waits until what is buffered has been sent, and then tells the peer that no more will come.
func (c *Conn) CloseWrite() (err error) {
	c.mu.Lock()
	c.halfClosed = true
	c.mu.Unlock()
	limit, _ := core.WaitLimit()
	if err := c.writes.Wait(limit, 0); err != nil {
		return err
	}
	cause := offload(c.rt, func() { err = c.stream.(halfCloser).CloseWrite() }, func() { c.fail(net.ErrClosed) })
	return cmp.Or(cause, err)
}

// Close ends reads and writes at once. What is buffered is still sent. Closing again does nothing.
func (c *Conn) Close() error {
	c.end()
	return nil
}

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
	if c.readDeadline = t; c.ended != nil {
		return c.ended
	}
	return c.applyReadDeadline()
}

// SetWriteDeadline bounds calls of Write, waiting or later. It does not bound the sending of what they have buffered.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDeadline = t
	c.setWriteTimer()
	return c.ended
}
