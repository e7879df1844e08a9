package cluster

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	silentChecks = 16       // in a row, that end a link
	writeChunk   = 32 << 10 // so that a long write shows its progress
	// stuckWriteChecks ends a link that still delivers and takes nothing. It is long, because the kernel
	// wakes a writer only when much of a large buffer has drained.
	stuckWriteChecks = 8 * silentChecks
)

// watchedConn closes itself when no bytes move. Pings make sure that a healthy link has some to move,
// but their answers cannot be the test, because they wait behind the data.
//
// Silence is counted in checks and not in time, so a pause of this process counts as one check at most.
type watchedConn struct {
	net.Conn
	reads, writes atomic.Uint64 // each rises as a call begins and as it ends, so is odd during one
	chunks        atomic.Uint64 // written
	verdict       atomic.Pointer[error]
	closed        chan struct{}
	closer        sync.Once
}

func watch(conn net.Conn, limit time.Duration) *watchedConn {
	c := &watchedConn{Conn: conn, closed: make(chan struct{})}
	go c.check(limit)
	return c
}

func (c *watchedConn) check(limit time.Duration) {
	period := max(limit/silentChecks, time.Millisecond)
	timer := time.NewTimer(period)
	defer timer.Stop()
	var lastReads, lastWrites, lastChunks uint64
	for silent, stuck := 0, 0; silent < silentChecks && stuck < stuckWriteChecks; timer.Reset(period) {
		select {
		case <-c.closed:
			return
		case <-timer.C:
		}
		reads, writes, chunks := c.reads.Load(), c.writes.Load(), c.chunks.Load()
		// A quick write proves nothing, since the kernel takes it whatever the link does. One that had to wait does.
		waited := lastWrites%2 == 1
		stuck++
		if !waited || chunks != lastChunks {
			stuck = 0
		}
		switch {
		case reads != lastReads, waited && chunks != lastChunks:
			silent = 0
		case reads%2 == 1 || waited: // else the client is busy, and has not asked the link for anything
			silent++
		}
		lastReads, lastWrites, lastChunks = reads, writes, chunks
	}
	verdict := fmt.Errorf("the link has stalled for %v or more", limit)
	c.verdict.Store(&verdict)
	_ = c.Close() // the calls that it interrupts report the verdict
}

func (c *watchedConn) explain(err error) error {
	if verdict := c.verdict.Load(); err != nil && verdict != nil {
		return *verdict
	}
	return err
}

func (c *watchedConn) Read(p []byte) (int, error) {
	c.reads.Add(1)
	n, err := c.Conn.Read(p)
	c.reads.Add(1)
	return n, c.explain(err)
}

func (c *watchedConn) Write(p []byte) (written int, err error) {
	c.writes.Add(1)
	defer c.writes.Add(1)
	for written < len(p) {
		n, err := c.Conn.Write(p[written:min(len(p), written+writeChunk)])
		written += n
		if err != nil {
			return written, c.explain(err)
		}
		c.chunks.Add(1)
	}
	return written, nil
}

func (c *watchedConn) Close() (err error) {
	c.closer.Do(func() {
		close(c.closed)
		err = c.Conn.Close()
	})
	return err
}
