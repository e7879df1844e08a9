//go:build unix

package disk

import (
	"errors"
	"math/bits"
	"os"

	"golang.org/x/sys/unix"
)

// addressReserve is how far the file may grow before bbolt maps it again, for which a commit must wait until every
// read has ended. It costs only address space: 64 GiB, or none on a 32-bit machine.
const addressReserve = bits.UintSize / 64 * (64 << 30)

func lock(dir string) (unlock func() error, _ error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.Join(errInUse, f.Close())
		}
		return nil, errors.Join(os.NewSyscallError("flock", err), f.Close())
	}
	// Closing is not enough while a child process, between fork and exec, shares the descriptor.
	return func() error { return errors.Join(unix.Flock(int(f.Fd()), unix.LOCK_UN), f.Close()) }, nil
}

func syncDirectory(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = f.Sync(); errors.Is(err, unix.EINVAL) { // this file system does not sync directories
		err = nil
	}
	return errors.Join(err, f.Close())
}

func isFull(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EFBIG)
}
