package crash

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// stream is the events of one response of /watch. It never connects again.
type stream struct{ data testutil.List[string] }

func openStream(t *testing.T, addr string, lots []string, onEnd func()) *stream {
	url := "http://" + addr + "/watch?lot=" + strings.Join(lots, "&lot=")
	resp, err := newClient(t, addr).http.Do(testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))) //nolint:bodyclose // its reader does
	testutil.OK(t, err)
	testutil.Equal(t, resp.StatusCode, http.StatusOK)
	s := new(stream)
	go func() {
		defer resp.Body.Close() //nolint:errcheck // the stream has ended
		defer onEnd()
		defer s.data.Add("the end of the stream")
		for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
			s.data.Add(lines.Text())
		}
	}()
	return s
}

// awaitLeader waits until each lot has been shown with the bid.
func (s *stream) awaitLeader(t *testing.T, lots []string, b bid) {
	t.Helper()
	for _, name := range lots {
		want := fmt.Sprintf(`"lot":%q,"leading":{"bidder":%q,"amount":%d}`, name, b.Bidder, b.Amount)
		s.data.Await(t, want, func(line string) bool { return strings.Contains(line, want) })
	}
}
