package files

import (
	std "context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vertigo/vertigo/internal/backoff"
)

// openPauses come between the looks for a pipe's reader. Nothing tells of a reader's arrival.
var openPauses = backoff.Policy{First: time.Millisecond, Longest: 50 * time.Millisecond}

// openFIFO is openStream for a named pipe. It never blocks in open(2), which could not be interrupted.
func openFIFO(limit std.Context, path string, flags int, perm fs.FileMode) (_ *os.File, noWriterYet bool, _ error) {
	waits := flags&unix.O_NONBLOCK == 0
	for failures := 1; ; failures++ {
		file, err := os.OpenFile(path, flags|unix.O_NONBLOCK, perm)
		if !waits || !errors.Is(err, unix.ENXIO) {
			return file, waits && flags&unix.O_ACCMODE == os.O_RDONLY, err
		}
		if err := openPauses.Sleep(limit, failures); err != nil {
			return nil, false, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// awaitWriter waits until a writer has written, or has come and gone. Before that a read would find the end of
// the file, while poll(2) reports nothing. A read deadline or a close ends the wait.
func awaitWriter(file *os.File) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if err = conn.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready != 0
			}
		}
	}); err == nil {
		return nil
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		err = fs.ErrClosed // as Read would say; the poller's own error for that is not exported
	}
	return &fs.PathError{Op: "read", Path: file.Name(), Err: err}
}
