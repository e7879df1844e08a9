package browser

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

func TestTheAuctionsPage(t *testing.T) {
	needBrowser(t)
	program := testutil.Must(build.Current(t.TempDir(), "examples/auction"))
	for _, script := range testutil.Must(filepath.Glob("auction_*.mjs")) {
		testutil.Must(os.Stat(script)) // for the test cache
	}
	peers := testutil.Must(child.FreeAddresses(3))
	runScript(t, "auction.mjs", append([]string{program, t.TempDir()}, peers...)...)
}
