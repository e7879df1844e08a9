package child

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == "echo" {
		testutil.Must(io.Copy(os.Stdout, os.Stdin))
		return
	}
	goleak.VerifyTestMain(m)
}

func startEcho(t *testing.T, out io.Writer) *Process {
	p := testutil.Must(Start(out, os.Stderr, os.Args[0], "echo"))
	t.Cleanup(p.Kill)
	return p
}

func TestAChildReadsItsCommandsAndEndsWithItsInput(t *testing.T) {
	var out strings.Builder
	p := startEcho(t, &out)
	testutil.OK(t, p.Tell([]int{1, 2}))
	testutil.OK(t, p.Stop(testutil.Patience))
	testutil.Equal(t, out.String(), "[1,2]\n")
}

func TestAFrozenChildEndsOnlyIfResumedOrKilled(t *testing.T) {
	if !CanFreeze() {
		t.Skip("this system cannot freeze a process")
	}
	frozen, resumed := startEcho(t, io.Discard), startEcho(t, io.Discard)
	testutil.OK(t, frozen.Freeze())
	testutil.OK(t, resumed.Freeze())
	testutil.OK(t, resumed.Resume())
	testutil.OK(t, resumed.Stop(testutil.Patience))
	testutil.Says(t, frozen.Stop(200*time.Millisecond), "had not exited")
}
