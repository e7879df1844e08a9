package browser

import (
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

func TestPricesMoveOnTheAuctionsPage(t *testing.T) {
	needBrowser(t)
	runScript(t, "auction.mjs", testutil.Must(build.Current(t.TempDir(), "examples/auction")), t.TempDir())
}
