package crash

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// openLots opens n lots for an hour, and returns their names in the order in which they end.
func openLots(t *testing.T, c *client, n int) (names []string) {
	for i := range n {
		name := fmt.Sprint("lasting-", i)
		body := fmt.Sprintf(`{"seller": "grace", "seconds": %d}`, 3600+i)
		testutil.Equal(t, c.call(http.MethodPut, "/lots/"+name, "open", body, nil), http.StatusOK)
		names = append(names, name)
	}
	return names
}

// listLots returns the names on all the pages of open lots.
func listLots(c *client) (names []string) {
	for after := ""; ; {
		page := get[catalog](c, "/lots?after="+after)
		for _, l := range page.Lots {
			names = append(names, l.Lot)
		}
		if page.Next == "" {
			return names
		}
		after = page.Next
	}
}
