package browser

import (
	"os"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

func TestPricesMoveOnTheAuctionsPage(t *testing.T) {
	needBrowser(t)
	program := testutil.Must(build.Current(t.TempDir(), "examples/auction"))
	testutil.Must(os.Stat("auction_house.mjs")) // for the test cache
	t.Run("bids", func(t *testing.T) { runScript(t, "auction.mjs", program, t.TempDir()) })
	t.Run("pages", func(t *testing.T) { runScript(t, "auction_pages.mjs", program, t.TempDir()) })
}
