package guardfs_test

import (
	"encoding/hex"
	"errors"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/guardfs"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// goldenCopy is one of the witness's two, as docs/internals/store-format.md has it. Stores hold this form: it never changes.
const goldenCopy = "35345019" + "0041" + "0000000000000007" +
	"0000000000000009" + "e3069283" + "0a" + "3030303030322e6c6f67" + // 000002.log
	"0000000000000009" + "e3069283" + "0f" + "4d414e49464553542d303030303031" // MANIFEST-000001

func TestTheWitnessIsPinned(t *testing.T) {
	disk := vfs.NewMem()
	fs := guardfs.New(disk, "/")
	fs.BeginWriting()
	for _, name := range []string{"/000002.log", "/MANIFEST-000001", "/000003.sst"} {
		f := testutil.Must(fs.Create(name, vfs.WriteCategoryUnspecified))
		testutil.Must(f.Write([]byte("123456789")))
		testutil.OK(t, errors.Join(f.Sync(), f.Close()))
	}
	fs.Committed(7)
	fs.Close()
	testutil.OK(t, fs.Err())

	f := testutil.Must(disk.Open("/WITNESS"))
	both := testutil.Must(io.ReadAll(f))
	testutil.OK(t, f.Close())
	testutil.Equal(t, hex.EncodeToString(both[:len(goldenCopy)/2]), goldenCopy)
	testutil.Equal(t, hex.EncodeToString(both[4096:]), goldenCopy)
	testutil.Equal(t, testutil.Must(guardfs.Open(disk, "/")).LastCommit(), 7)
}
