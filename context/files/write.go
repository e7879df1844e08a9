package files

import (
	std "context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

const (
	// writeBuffer is how far writes may run ahead of the disk before one waits.
	writeBuffer = 256 << 10

	// stallTimeout is how long a stopping instance waits for a stream that takes nothing.
	stallTimeout = time.Second
	stallCheck   = stallTimeout / 4
)

// waitingWrite is a Write that found the buffer full. Its bytes are still the caller's. File.mu guards it.
type waitingWrite struct {
	data    []byte
	settled bool // the bytes are in the buffer, or err says why not
	err     error
}

// Write queues p, and waits only while more than 256 KiB are queued. If a queued write fails, every later
// call returns that error: check the result of Sync or Close. Once the instance is stopping, writing to a pipe
// fails if that takes nothing for a second.
//
// A logger that holds its lock around Write is safe only below that mark. Past it, the next task to log
// blocks the instance on that lock, so the task that waits here can never resume.
func (f *File) Write(p []byte) (int, error) {
	size, err := f.accept(p)
	if err == nil && f.writes.Claim() {
		if _, err = f.queue.start(f.drain); err != nil {
			f.writes.Fail(err)
			f.admitWriters()
		}
	}
	if err != nil {
		return 0, err
	}
	// Unlike other calls that may wait, it never yields otherwise, for the sake of such a logger.
	if size > writeBuffer {
		err = f.writes.Wait(std.Background(), writeBuffer)
	}
	return len(p), err
}

// accept copies p into the buffer, after waiting for room. It returns the size of the buffer if it did not wait.
// A buffer that is full is being drained, or is about to be, and each drain ends with admitWriters.
func (f *File) accept(p []byte) (queued int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return 0, f.writeError(fs.ErrClosed)
	case !f.writable:
		return 0, f.writeError(errors.New("the file is open for reading only"))
	case f.writers.Empty() && f.hasRoom():
		return f.writes.Add(p)
	}
	w := &waitingWrite{data: p}
	err = f.writers.Wait(std.Background(), &f.mu, w)
	if !w.settled {
		return 0, err
	}
	return 0, w.err
}

// hasRoom reports whether a write can be settled now, if only with an error.
func (f *File) hasRoom() bool {
	size, err := f.writes.Size()
	return size <= writeBuffer || err != nil
}

// admitWriters settles the waiting writes that there is room for, oldest first, and reports whether there were any.
func (f *File) admitWriters() (admitted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writers.WakeWhile(func(w *waitingWrite) bool {
		if w.settled = f.hasRoom(); w.settled {
			_, w.err = f.writes.Add(w.data)
			admitted = true
		}
		return w.settled
	})
	return admitted
}

// drain runs on the queue.
func (f *File) drain() {
	for more := true; more; more = f.admitWriters() {
		f.writes.Drain(f.write)
	}
}

// flush runs on the queue. It does not leave the writes to their own turn, which another goroutine may not
// have queued yet.
func (f *File) flush() error {
	f.drain()
	_, err := f.writes.Size()
	return err
}

func (f *File) write(p []byte) error {
	for stalled := time.Duration(0); stalled < stallTimeout; {
		if f.hasDeadlines {
			_ = f.file.SetWriteDeadline(time.Now().Add(stallCheck)) // if that fails, so does the write
		}
		n, err := f.file.Write(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		p, stalled = p[n:], stalled+stallCheck
		if n > 0 || !f.owner().Reached(core.EndIntake) {
			stalled = 0
		}
	}
	return f.writeError(fmt.Errorf("nothing was read for %v, so the rest is dropped: %w", stallTimeout, core.ErrClosed))
}
