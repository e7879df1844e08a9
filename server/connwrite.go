package server

import (
	"cmp"
	"errors"
	"net"
	"os"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/writebuf"
)

// Write waits until p fits in the WriteBuffer, and copies it there; a larger p is copied piece by piece. Writes go
// out whole and in the order made, unless an error is returned: then the count says how much will go out.
// A deadline leaves the connection usable. After a write that was cancelled half-way, no other is accepted.
//
// A task is suspended only when the buffer is full, or when it has written more than the buffer holds without a
// break. Tasks that share a lock must not hold it around such a write: see [DropSlowReaders].
func (c *Conn) Write(p []byte) (int, error) {
	queued, err := c.offer(p)
	if errors.Is(err, ErrSlowReader) {
		c.fail(err)
	}
	if err != nil {
		return 0, err
	}
	if c.writes.Claim() {
		c.rt.Go(ioRole, func() { c.writes.DrainInPieces(writeChunk, c.send) })
	}
	if queued != nil {
		defer c.endWaitingWrite()
		limit, _ := core.WaitLimit()
		return queued.Wait(limit)
	}
	if !c.limits.DropSlowReaders { // a broadcast relies on never being suspended
		c.streak.Count(len(p), c.limits.WriteBuffer)
	}
	return len(p), nil
}

// offer holds mu, so that no write is accepted behind a close, or queued unseen by its deadline.
func (c *Conn) offer(p []byte) (*writebuf.Write, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ended != nil:
		return nil, c.ended
	case c.halfClosed:
		return nil, net.ErrClosed
	case passed(c.writeDeadline):
		return nil, os.ErrDeadlineExceeded
	case c.limits.DropSlowReaders:
		size, err := c.writes.Size()
		if err == nil && size > c.limits.WriteBuffer { // one large write does not make a reader slow
			return nil, ErrSlowReader
		}
		_, err = c.writes.Add(p)
		return nil, err
	}
	queued, err := c.writes.Offer(p, c.limits.WriteBuffer)
	if queued != nil {
		c.waitingWrites++
		if c.waitingWrites == 1 {
			c.setWriteTimer()
		}
	}
	return queued, err
}

func (c *Conn) endWaitingWrite() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waitingWrites--
	if c.waitingWrites == 0 {
		c.setWriteTimer()
	}
}

// setWriteTimer's caller holds mu.
func (c *Conn) setWriteTimer() {
	if c.writeTimer != nil {
		c.writeTimer.Stop()
		c.writeTimer = nil
	}
	switch {
	case c.waitingWrites == 0 || c.writeDeadline.IsZero():
	case passed(c.writeDeadline):
		c.writes.Refuse(os.ErrDeadlineExceeded)
	default:
		c.writeTimer = time.AfterFunc(time.Until(c.writeDeadline), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.setWriteTimer() // the deadline may have moved since this fired
		})
	}
}

func (c *Conn) send(piece []byte) error {
	_, err := c.stream.Write(piece)
	if err == nil {
		c.touch()
	}
	return err
}

// CloseWrite waits until the writes so far have been sent, and then tells the peer that no more will come.
func (c *Conn) CloseWrite() (err error) {
	c.mu.Lock()
	c.halfClosed = true
	c.mu.Unlock()
	limit, _ := core.WaitLimit()
	if err := c.writes.Wait(limit, 0); err != nil {
		return err
	}
	half, ok := c.stream.(halfCloser)
	if !ok { // middleware has wrapped a hijacked connection
		return errors.ErrUnsupported
	}
	cause := offload(c.rt, func() { err = half.CloseWrite() }, func() { c.fail(net.ErrClosed) })
	return cmp.Or(cause, err)
}

// SetWriteDeadline bounds calls of Write, waiting or later. It does not bound the sending of what they have buffered.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDeadline = t
	c.setWriteTimer()
	return c.ended
}
