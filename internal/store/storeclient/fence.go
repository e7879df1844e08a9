package storeclient

import (
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// fence is a lease's Writer record, which every commit rewrites by compare-and-set with the commit's number. So the
// record says whether a commit was applied, and nothing is applied once another node has changed it.
//
// The committer owns it.
type fence struct {
	link    *link
	clock   *clock
	key     storage.Key
	version uint64 // of the record
	commits uint64 // the number of the last commit that was tried
}

// try makes one try at the commit with the latest number. It completes writer, and puts it in the first of the writes.
func (f *fence) try(writer *storev1.Writer, writes []storage.Write) error {
	writer.Commit = f.commits
	writer.Clock = f.clock.Clock()
	writes[0] = storage.Put(f.key, records.Encode(writer)).If(f.version)
	version, err := f.link.tryCommit(writes)
	f.link.rt.Yield()
	if err == nil {
		f.version = version
	}
	return err
}

// verdict judges a commit by the lease's record. Unless it is final, the record is read again.
type verdict func(record storage.Record, writer *storev1.Writer) (final bool, outcome error)

// findOut returns the outcome of a try that has failed with cause, which is nil if the commit was applied all the
// same. It goes on until it knows, or the runtime closes.
func (f *fence) findOut(cause error, judge verdict) error {
	if errors.Is(cause, storage.ErrRefused) {
		return cause
	}
	for tries := 1; ; tries++ {
		record, writer, err := f.read()
		if err == nil {
			if final, outcome := judge(record, writer); final {
				return outcome
			}
		} else if !inDoubt(cause) {
			return cause
		}
		if f.link.pause(tries) != nil {
			return fmt.Errorf("%w: %w", ErrUnknown, cause)
		}
	}
}

// inDoubt reports whether a try that was not refused may have been applied, or may yet be.
func inDoubt(cause error) bool { return !errors.Is(cause, storage.ErrConflict) }

func (f *fence) read() (storage.Record, *storev1.Writer, error) {
	found, err := f.link.get(f.key)
	if err != nil {
		return storage.Record{}, nil, err
	}
	writer, err := records.DecodeWriter(f.key.ID, found[0].Value)
	return found[0], writer, err
}
