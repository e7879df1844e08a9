package files

import (
	std "context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
)

// writeBuffer is how far writes may run ahead of the disk before one waits.
const writeBuffer = 256 << 10

// File is an open file that closes with its owner, among the close hooks. Its methods may be called from
// any goroutine.
type File struct {
	disk     *disk
	file     *os.File
	writable bool
	writes   core.Outbox
	closed   atomic.Bool
	link     core.Link[core.Resource]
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
		if f.file, err = os.OpenFile(path, flags, perm); err == nil && !owner.Attach(&f.link, (*ownedFile)(f), core.Cancel) {
			err = errors.Join(core.ErrClosed, f.file.Close())
		}
		return err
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
		if _, err = f.writes.Add(nil); err == nil {
			result, err = operation()
		}
		return err
	})
	return result, err
}

// Read is io.Reader's.
func (f *File) Read(p []byte) (int, error) {
	return after(f, func() (int, error) { return f.file.Read(p) })
}

// Seek is io.Seeker's.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	return after(f, func() (int64, error) { return f.file.Seek(offset, whence) })
}

// Stat is os.File's.
func (f *File) Stat() (fs.FileInfo, error) { return after(f, f.file.Stat) }

// Write queues p, and waits only while more than 256 KiB are queued, so a logger may hold its lock around it.
// If a queued write fails, every later call returns that error: check the result of Sync or Close.
func (f *File) Write(p []byte) (int, error) {
	switch {
	case f.closed.Load():
		return 0, f.pathError("write", fs.ErrClosed)
	case !f.writable:
		return 0, f.pathError("write", errors.New("the file is open for reading only"))
	}
	size, err := f.writes.Add(p)
	if err == nil && f.writes.Claim() {
		if _, err = f.disk.start(func() { f.writes.Pump(f.write) }); err != nil {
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
	if f.closed.Swap(true) {
		return nil
	}
	f.disk.owner.Detach(&f.link)
	f.interruptReads()
	return f.disk.do(f.finish)
}

func (f *File) finish() error {
	f.writes.Pump(f.write) // for a write that raced with Close; this queue runs nothing else meanwhile
	_, err := f.writes.Add(nil)
	f.writes.Fail(f.pathError("write", fs.ErrClosed))
	return errors.Join(err, f.file.Close())
}

func (f *File) interruptReads() {
	_ = f.file.SetReadDeadline(time.Now()) // only pipes and the like have deadlines, and only they need it
}

type ownedFile File

func (o *ownedFile) Wind(phase core.Phase, order *core.Order) {
	f := (*File)(o)
	if phase == core.Cancel {
		f.interruptReads()
	}
	if phase != core.Release || f.closed.Swap(true) {
		return
	}
	owner := f.disk.owner
	report := func(err error) {
		if err != nil {
			owner.Logger().Error("closing a file failed", "error", err)
		}
	}
	done, err := f.disk.start(func() { report(f.finish()) })
	if report(err); err == nil && done.Wait(order.Last) != nil {
		order.Stuck(owner, fmt.Sprintf("the file %q", f.Name()))
	}
}
