package files

import (
	std "context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/writebuf"
)

// File is an open file that closes with its owner, among the close hooks. Its methods may be called from
// any goroutine.
type File struct {
	queue        queue // orders every operation but a stream's reads, which may wait for ever
	file         *os.File
	writable     bool
	hasDeadlines bool
	noWriterYet  bool // see openFIFO; the reads own it
	writes       writebuf.Buffer
	link         container.Link[core.Resource]

	mu      sync.Mutex // so that no write is accepted behind the close
	closed  bool
	writers executor.WaitList[*waitingWrite]
}

// Open is os.Open, for a file that ctx owns.
func Open(ctx *context.Context, path string) (*File, error) {
	return OpenFile(ctx, path, os.O_RDONLY, 0)
}

// Create is os.Create, for a file that ctx owns.
func Create(ctx *context.Context, path string) (*File, error) {
	return OpenFile(ctx, path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

// OpenFile is os.OpenFile, for a file that ctx owns. On Linux a named pipe opens for reading at once, and the
// first Read waits for a writer.
func OpenFile(ctx *context.Context, path string, flags int, perm fs.FileMode) (*File, error) {
	owner := (*core.Context)(ctx)
	if owner == nil {
		return nil, core.ErrNilContext
	} else if owner.Reached(core.Cancel) {
		return nil, core.ErrClosed
	}
	f := &File{queue: queue{disk: diskOf(owner)}, writable: flags&(os.O_WRONLY|os.O_RDWR) != 0}
	var mode fs.FileMode
	err := f.queue.do(func() (err error) {
		if mode = modeOf(path); isStream(mode) {
			return nil
		}
		if f.file, err = os.OpenFile(path, flags, perm); err != nil {
			return err
		}
		return f.attach()
	})
	if isStream(mode) {
		limit, release := endingOf(owner).limit(owner.Public())
		defer release()
		f.queue.stream = streamKey{file: f, writes: true}
		err = f.queue.do(func() (err error) {
			if f.file, f.noWriterYet, err = openStream(limit, path, mode, flags, perm); err != nil {
				return err
			}
			return f.attach()
		})
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// attach gives a file that has just been opened to its owner.
func (f *File) attach() error {
	f.hasDeadlines = f.file.SetReadDeadline(time.Time{}) == nil
	if !f.owner().Attach(&f.link, (*ownedFile)(f), core.Cancel) {
		return errors.Join(core.ErrClosed, f.file.Close())
	}
	return nil
}

func (f *File) owner() *core.Context { return f.queue.disk.owner }

// Name returns the path that the file was opened with.
func (f *File) Name() string { return f.file.Name() }

// after runs an operation behind the writes so far, unless one of those failed.
func after[T any](f *File, operation func() (T, error)) (result T, err error) {
	err = f.queue.do(func() (err error) {
		if err = f.flush(); err == nil {
			result, err = operation()
		}
		return err
	})
	return result, err
}

// Read is io.Reader's. In background work, a read that waits for a pipe ends when that work is cancelled.
func (f *File) Read(p []byte) (n int, err error) {
	if !f.hasDeadlines {
		return after(f, func() (int, error) { return f.file.Read(p) })
	}
	var done executor.Signal
	limit, _ := core.WaitLimit()
	f.queue.disk.onStreamWithin(limit, streamKey{file: f}, func(skipped error) {
		defer done.Fire()
		if _, err = f.writes.Size(); err == nil {
			err = skipped
		}
		if err == nil {
			n, err = f.readWithin(limit, p)
		}
	})
	executor.ConsumeBudget()
	done.WaitRegardless()
	return n, err
}

func (f *File) readStream(p []byte) (int, error) {
	if f.noWriterYet {
		if err := awaitWriter(f.file); err != nil {
			return 0, err
		}
		f.noWriterYet = false
	}
	return f.file.Read(p)
}

func (f *File) readWithin(limit std.Context, p []byte) (int, error) {
	interrupted := make(chan struct{})
	stop := std.AfterFunc(limit, func() {
		defer close(interrupted)
		f.interruptReads()
	})
	n, err := f.readStream(p)
	if stop() {
		return n, err
	}
	<-interrupted
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed && !f.owner().Reached(core.Cancel) {
		_ = f.file.SetReadDeadline(time.Time{}) // if that fails, so does the next read
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = limit.Err()
	}
	return n, err
}

// Seek is io.Seeker's.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	return after(f, func() (int64, error) { return f.file.Seek(offset, whence) })
}

// Stat is os.File's.
func (f *File) Stat() (fs.FileInfo, error) { return after(f, f.file.Stat) }

// markClosed reports whether this is the first call.
func (f *File) markClosed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := !f.closed
	f.closed = true
	return first
}

func (f *File) writeError(err error) error {
	return &fs.PathError{Op: "write", Path: f.Name(), Err: err}
}

// Sync waits until all that was written is on the disk.
func (f *File) Sync() error {
	_, err := after(f, func() (struct{}, error) { return struct{}{}, f.file.Sync() })
	return err
}

// Close finishes the queued writes and closes the file. Closing again does nothing.
func (f *File) Close() error {
	if !f.markClosed() {
		return nil
	}
	f.owner().Detach(&f.link)
	f.interruptReads()
	return f.queue.do(f.finish)
}

func (f *File) finish() error {
	err := f.flush()
	f.writes.Fail(f.writeError(fs.ErrClosed))
	return errors.Join(err, f.file.Close())
}

func (f *File) interruptReads() {
	_ = f.file.SetReadDeadline(time.Now()) // only pipes and the like have deadlines, and only they need it
}

type ownedFile File

func (o *ownedFile) OnPhase(phase core.Phase, req *stopping.Request) {
	f := (*File)(o)
	if phase == core.Cancel {
		f.interruptReads()
	}
	if phase != core.Release || !f.markClosed() {
		return
	}
	owner := f.owner()
	report := func(err error) {
		if err != nil {
			owner.Logger().Error("closing a file failed", "error", err)
		}
	}
	done, err := f.queue.start(func() { report(f.finish()) })
	report(err)
	if err == nil && done.Wait(req.GraceContext) != nil {
		req.Stuck(owner, fmt.Sprintf("the file %q", f.Name()))
	}
}
