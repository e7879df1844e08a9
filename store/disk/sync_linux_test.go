package disk_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id   uint64
		_    [6]uint32
		args [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// interceptSyncs makes each fsync and fdatasync of the calling thread wait for an answer on the listener.
func interceptSyncs() (listener int, _ error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the call
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// withSyncs runs fn on a thread of its own, which ends with it. Each of its syncs waits for decide, which is given
// the count so far and the descriptor, and returns the error to fail it with, or zero to let it happen.
func withSyncs(t *testing.T, decide func(nth, fd int) unix.Errno, fn func()) {
	var listener int
	var done atomic.Bool
	ready := make(chan error)
	go func() {
		defer done.Store(true)
		runtime.LockOSThread()
		var err error
		listener, err = interceptSyncs()
		ready <- err
		if err == nil {
			fn()
		}
	}()
	if err := <-ready; err != nil {
		t.Skipf("syncs cannot be intercepted: %v", err)
	}
	defer func() { testutil.OK(t, unix.Close(listener)) }()
	ioctl := func(request uintptr, argument unsafe.Pointer) unix.Errno {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(argument))
		return errno
	}
	for nth := 1; !done.Load(); {
		var call notification
		poll := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, _ = unix.Poll(poll, 10)
		if poll[0].Revents&unix.POLLIN == 0 || ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) != 0 {
			continue
		}
		answer := response{id: call.id, errno: -int32(decide(nth, int(call.args[0])))}
		nth++
		if answer.errno == 0 {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		for ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) == unix.EINTR {
		}
	}
}

// A commit syncs its pages, and then its meta page.
const (
	pagesSync = 1
	metaSync  = 2
)

func failFrom(first int, errno unix.Errno) func(nth, fd int) unix.Errno {
	return func(nth, _ int) unix.Errno {
		if nth >= first {
			return errno
		}
		return 0
	}
}

func TestReadDoesNotSeeACommitBeforeItsSync(t *testing.T) {
	for _, outcome := range []unix.Errno{0, unix.EIO} {
		s := open(t, t.TempDir())
		seen := make(chan bool, 1)
		withSyncs(t, func(nth, _ int) unix.Errno {
			if nth == pagesSync {
				testutil.Equal(t, testutil.Must(get(s, key(0))).Found, false)
				return 0
			}
			go func() {
				record, _ := get(s, key(0))
				seen <- record.Found
			}()
			select {
			case found := <-seen:
				testutil.Equal(t, found, false)
				seen <- found
			case <-time.After(50 * time.Millisecond): // nothing signals that the read is waiting
			}
			return outcome
		}, func() {
			testutil.Equal(t, testutil.Err(s.Backend().Commit(ctx, puts(0, 1))) == nil, outcome == 0)
		})
		testutil.Receive(t, seen)
	}
}

func TestFailedSyncOfThePagesRefusesTheCommit(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	records := testutil.Must(grow(s, 0))
	withSyncs(t, failFrom(pagesSync, unix.ENOSPC), func() {
		_, err := grow(s, records)
		testutil.Is(t, err, storage.ErrRefused)
		testutil.Is(t, err, unix.ENOSPC)
		testutil.Equal(t, counted(t, s), records)
	})
	worksAgain(t, dir, s, records)
}

func TestFailedSyncOfTheMetaPageFailsReadsUntilASyncWorks(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	records := testutil.Must(grow(s, 0))
	withSyncs(t, failFrom(metaSync, unix.EIO), func() {
		_, err := grow(s, records)
		testutil.Is(t, err, unix.EIO)
		testutil.Equal(t, errors.Is(err, storage.ErrRefused), false)
		testutil.Is(t, testutil.Err(get(s, counter)), unix.EIO)
		testutil.Is(t, testutil.Err(s.Backend().Keys(ctx, storage.Range{Partition: home})), unix.EIO)
		testutil.Is(t, testutil.Err(grow(s, records+10)), storage.ErrRefused)
	})
	testutil.Equal(t, counted(t, s), records+10)
	worksAgain(t, dir, s, records+10)
}

// syncedBy returns the paths that Open syncs, relative to the directory.
func syncedBy(t *testing.T, dir string) (paths []string) {
	withSyncs(t, func(_, fd int) unix.Errno {
		paths = append(paths, testutil.Must(filepath.Rel(dir, testutil.Must(os.Readlink("/proc/self/fd/"+strconv.Itoa(fd))))))
		return 0
	}, func() { testutil.OK(t, open(t, dir).Close()) })
	return paths
}

// Whoever had the store last may have been killed just before a sync.
func TestOpenSyncsAllThatItShows(t *testing.T) {
	dir := filepath.Join(testutil.Must(filepath.EvalSymlinks(t.TempDir())), "a", "b")
	testutil.Has(t, strings.Join(syncedBy(t, dir), " "), "store.db.creating .. ../.. ", " . store.db .")
	testutil.Are(t, syncedBy(t, dir), "store.db", ".")
	withSyncs(t, failFrom(1, unix.EIO), func() { testutil.Is(t, testutil.Err(disk.Open(dir)), unix.EIO) })
	open(t, dir)
}
