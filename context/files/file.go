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
	"github.com/vertigo/vertigo/internal/outbox"
)

// writeBuffer is how far writes may run ahead of the disk before one waits.
const writeBuffer = 256 << 10

// File is an open file that closes with its owner, among the close hooks. Its methods may be called from
// any goroutine.
type File struct {
	disk         *disk
	file         *os.File
	writable     bool
	hasDeadlines bool
	writes       outbox.Outbox
	link         container.Link[core.Resource]

	mu     sync.Mutex // so that no write is accepted behind the close
	closed bool
}

// Open is os.Open, for a file that ctx owns.
func Open(ctx *context.Context, path string) (*File, error) {
	return OpenFile(ctx, path, os.O_RDONLY, 0)
}

// Create is os.Create, for a file that ctx owns.
func Create(ctx *context.Context, path string) (*File, error) {
	return OpenFile(ctx, path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

// OpenFile is os.OpenFile, for a file that ctx owns.
func OpenFile(ctx *context.Context, path string, flags int, perm fs.FileMode) (*File, error) {
	owner := (*core.Context)(ctx)
	if owner == nil {
		return nil, core.ErrNilContext
	} else if owner.Reached(core.Cancel) {
		return nil, core.ErrClosed
	}
	f := &File{disk: diskOf(owner), writable: flags&(os.O_WRONLY|os.O_RDWR) != 0}
	if err := f.disk.do(func() (err error) {
		if f.file, err = os.OpenFile(path, flags, perm); err != nil {
			return err
		}
		if info, err := f.file.Stat(); err == nil && !info.Mode().IsRegular() {
			f.disk = &disk{owner: owner} // a pipe or a terminal may be silent for ever, so nothing queues behind it
		}
		f.hasDeadlines = f.file.SetReadDeadline(time.Time{}) == nil
		if !owner.Attach(&f.link, (*ownedFile)(f), core.Cancel) {
			return errors.Join(core.ErrClosed, f.file.Close())
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return f, nil
}

// Name returns the path that the file was opened with.
func (f *File) Name() string { return f.file.Name() }

// after runs an operation behind the writes so far, unless one of those failed.
func after[T any](f *File, operation func() (T, error)) (result T, err error) {
	err = f.disk.do(func() (err error) {
		if err = f.flush(); err == nil {
			result, err = operation()
		}
		return err
	})
	return result, err
}

// flush runs on the queue. It does not leave the writes to their own turn, which another goroutine may not
// have queued yet.
func (f *File) flush() error {
	f.writes.Drain(f.write)
	_, err := f.writes.Add(nil)
	return err
}

// Read is io.Reader's. In background work, a read that waits for a pipe ends when that work is cancelled.
func (f *File) Read(p []byte) (int, error) {
	limit, _ := core.WaitLimit()
	return after(f, func() (int, error) { return f.readWithin(limit, p) })
}

func (f *File) readWithin(limit std.Context, p []byte) (int, error) {
	if !f.hasDeadlines {
		return f.file.Read(p)
	}
	interrupted := make(chan struct{})
	stop := std.AfterFunc(limit, func() {
		defer close(interrupted)
		f.interruptReads()
	})
	n, err := f.file.Read(p)
	if stop() {
		return n, err
	}
	<-interrupted
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed && !f.disk.owner.Reached(core.Cancel) {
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

// Write queues p, and waits only while more than 256 KiB are queued. If a queued write fails, every later
// call returns that error: check the result of Sync or Close.
//
// A logger that holds its lock around Write is safe only below that mark. Past it, the next task to log
// blocks the loop on which the waiting one must resume.
func (f *File) Write(p []byte) (int, error) {
	size, err := f.accept(p)
	if err == nil && f.writes.Claim() {
		if _, err = f.disk.start(func() { f.writes.Drain(f.write) }); err != nil {
			f.writes.Fail(err)
		}
	}
	if err != nil {
		return 0, err
	}
	if size > writeBuffer {
		err = f.writes.Wait(std.Background(), writeBuffer)
	}
	return len(p), err
}

func (f *File) accept(p []byte) (queued int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return 0, f.pathError("write", fs.ErrClosed)
	case !f.writable:
		return 0, f.pathError("write", errors.New("the file is open for reading only"))
	}
	return f.writes.Add(p)
}

// markClosed reports whether this is the first call.
func (f *File) markClosed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := !f.closed
	f.closed = true
	return first
}

func (f *File) write(p []byte) error {
	_, err := f.file.Write(p)
	return err
}

func (f *File) pathError(op string, err error) error {
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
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
	f.disk.owner.Detach(&f.link)
	f.interruptReads()
	return f.disk.do(f.finish)
}

func (f *File) finish() error {
	err := f.flush()
	f.writes.Fail(f.pathError("write", fs.ErrClosed))
	return errors.Join(err, f.file.Close())
}

func (f *File) interruptReads() {
	_ = f.file.SetReadDeadline(time.Now()) // only pipes and the like have deadlines, and only they need it
}

type ownedFile File

func (o *ownedFile) OnPhase(phase core.Phase, req *core.StopRequest) {
	f := (*File)(o)
	if phase == core.Cancel {
		f.interruptReads()
	}
	if phase != core.Release || !f.markClosed() {
		return
	}
	owner := f.disk.owner
	report := func(err error) {
		if err != nil {
			owner.Logger().Error("closing a file failed", "error", err)
		}
	}
	done, err := f.disk.start(func() { report(f.finish()) })
	if report(err); err == nil && done.Wait(req.GraceContext) != nil {
		req.Stuck(owner, fmt.Sprintf("the file %q", f.Name()))
	}
}
