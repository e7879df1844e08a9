package memnet

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
)

// window is how much may be written and not yet read, as in a socket's buffers.
const window = 256 << 10

// pipe is one direction of a connection. mu, which is the network's, guards it.
type pipe struct {
	mu     *sync.Mutex
	arrive func() // deliver, as a step

	reader, writer end
	unread         bytes.Buffer
	arrived        int   // how much of that the reader can see
	last           error // what the reader gets after it all, once that is known
	broken         bool
	scheduled      bool // a delivery waits for its step
}

type end struct {
	closed   error
	deadline time.Time
	timer    *time.Timer
	waiters  executor.WaitList[struct{}]
}

func (n *Network) newPipe() *pipe {
	p := &pipe{mu: &n.mu}
	p.arrive = n.step(p.deliver)
	return p
}

// deliver lets both ends see what has changed.
func (p *pipe) deliver() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduled = false
	p.arrived = p.unread.Len()
	if p.broken {
		p.last = syscall.ECONNRESET
	} else if p.writer.closed != nil {
		p.last = io.EOF
	}
	p.reader.waiters.WakeAll()
	p.writer.waiters.WakeAll()
}

func (p *pipe) setDeadline(e *end, t time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.closed != nil {
		return e.closed
	}
	e.stopTimer()
	e.deadline = t
	if e.failure() != nil {
		e.waiters.WakeAll() // at once, because net/http then waits for a read that may or may not have begun
	} else if !t.IsZero() {
		e.timer = time.AfterFunc(time.Until(t), p.arrive)
	}
	return nil
}

// The caller of each method below holds mu.

func (p *pipe) schedule() {
	if !p.scheduled {
		p.scheduled = true
		go p.arrive()
	}
}

func (p *pipe) read(into []byte) (int, error) {
	for {
		err := p.reader.failure()
		switch {
		case err != nil || len(into) == 0:
			return 0, err
		case p.arrived > 0:
			n := copy(into, p.unread.Next(min(len(into), p.arrived)))
			p.arrived -= n
			if !p.writer.waiters.Empty() {
				p.schedule()
			}
			return n, nil
		case p.last != nil:
			return 0, p.last
		}
		if err := p.reader.waiters.Wait(context.Background(), p.mu, struct{}{}); err != nil {
			return 0, err
		}
	}
}

func (p *pipe) write(data []byte) (written int, _ error) {
	for {
		if err := p.writer.failure(); err != nil {
			return written, err
		}
		if p.broken || p.reader.closed != nil {
			return written, &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
		}
		n := min(len(data)-written, window-p.unread.Len())
		if n > 0 {
			p.unread.Write(data[written : written+n])
			written += n
			p.schedule()
		}
		if written == len(data) {
			return written, nil
		}
		if err := p.writer.waiters.Wait(context.Background(), p.mu, struct{}{}); err != nil {
			return written, err
		}
	}
}

func (p *pipe) closeEnd(e *end, cause error) {
	if e.closed == nil {
		e.closed = cause
		e.stopTimer()
		p.schedule()
	}
}

// reset loses what has not arrived.
func (p *pipe) reset() {
	if p.last == nil {
		p.broken = true
		p.unread.Truncate(p.arrived)
		p.schedule()
	}
}

func (e *end) failure() error {
	if e.closed == nil && !e.deadline.IsZero() && !time.Now().Before(e.deadline) {
		return os.ErrDeadlineExceeded
	}
	return e.closed
}

func (e *end) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
	}
}
