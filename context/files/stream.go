package files

import (
	std "context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

// lastCallTimeout is how long background work that is already cancelled may wait for a stream.
const lastCallTimeout = 250 * time.Millisecond

// modeOf returns the mode of a regular file if it cannot tell, and leaves the error to whoever opens it.
func modeOf(path string) fs.FileMode {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Mode()
}

// isStream reports whether such a file may keep its user waiting for ever.
func isStream(mode fs.FileMode) bool { return mode&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 }

// ending is what ends a caller's wait for a stream, apart from the context that it gave.
type ending struct {
	instance std.Context // never ends for a close hook, whose calls outlast the instance
	work     std.Context // the caller's background work
}

// endingOf must be called where the call is made.
func endingOf(owner *core.Context) ending {
	work, _ := core.WaitLimit()
	if owner.Reached(core.Cancel) {
		return ending{std.Background(), work}
	}
	return ending{owner.Public(), work}
}

// limit returns ctx, made to end with e too.
func (e ending) limit(ctx std.Context) (limit std.Context, release func()) {
	limit, cancel := std.WithCancel(ctx)
	stops := []func() bool{std.AfterFunc(e.instance, cancel)}
	if e.work.Err() == nil {
		stops = append(stops, std.AfterFunc(e.work, cancel))
	} else {
		stops = append(stops, time.AfterFunc(lastCallTimeout, cancel).Stop)
	}
	return limit, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}

// openStream is os.OpenFile, but waits for the other end of a named pipe only until limit ends.
// If it reports noWriterYet, awaitWriter must come before the first read.
func openStream(limit std.Context, path string, mode fs.FileMode, flags int, perm fs.FileMode) (_ *os.File, noWriterYet bool, _ error) {
	if mode&fs.ModeNamedPipe != 0 {
		return openFIFO(limit, path, flags, perm)
	}
	file, err := os.OpenFile(path, flags, perm)
	return file, false, err
}

func readWholeStream(limit std.Context, path string, mode fs.FileMode) (data []byte, err error) {
	err = useStream(limit, path, mode, os.O_RDONLY, 0, func(file *os.File) (err error) {
		data, err = io.ReadAll(file)
		return err
	})
	return data, err
}

func writeWholeStream(limit std.Context, path string, mode fs.FileMode, data []byte, perm fs.FileMode) error {
	return useStream(limit, path, mode, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// useStream opens a stream, calls use, which the end of limit interrupts, and closes it.
func useStream(limit std.Context, path string, mode fs.FileMode, flags int, perm fs.FileMode, use func(*os.File) error) error {
	file, noWriterYet, err := openStream(limit, path, mode, flags, perm)
	if err != nil {
		return err
	}
	defer std.AfterFunc(limit, func() { _ = file.Close() })() // it also ends a read of a device that has no end
	if noWriterYet {
		err = awaitWriter(file)
	}
	if err == nil {
		err = use(file)
	}
	if err != nil && limit.Err() != nil {
		err = &fs.PathError{Op: "wait for", Path: path, Err: limit.Err()}
	}
	if closeErr := file.Close(); err == nil && !errors.Is(closeErr, fs.ErrClosed) {
		return closeErr
	}
	return err
}
