//go:build !linux

package files

import (
	std "context"
	"io/fs"
	"os"
)

// openFIFO is openStream for a named pipe. The open cannot be interrupted here, so when limit ends it is left to a
// goroutine that nobody waits for, and that closes the file if it ever opens.
func openFIFO(limit std.Context, path string, flags int, perm fs.FileMode) (_ *os.File, noWriterYet bool, _ error) {
	type outcome struct {
		file *os.File
		err  error
	}
	opened := make(chan outcome)
	go func() {
		file, err := os.OpenFile(path, flags, perm)
		select {
		case opened <- outcome{file, err}:
		case <-limit.Done():
			_ = file.Close() // nothing was written, and a nil file is harmless
		}
	}()
	select {
	case o := <-opened:
		return o.file, false, o.err
	case <-limit.Done():
		return nil, false, &fs.PathError{Op: "open", Path: path, Err: limit.Err()}
	}
}

// awaitWriter has nothing to wait for, since openFIFO has done so.
func awaitWriter(*os.File) error { return nil }
