package crash

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// client follows the program from one process to the next. It shares no code with the program's own.
type client struct {
	t       *testing.T
	http    *http.Client
	repeats atomic.Int64 // calls that were made again for want of an answer

	mu    sync.Mutex
	addr  string
	moved chan struct{} // closed when addr changes
}

func newClient(t *testing.T, addr string) *client {
	c := &client{t: t, addr: addr, moved: make(chan struct{})}
	c.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: bidders}}
	t.Cleanup(c.http.CloseIdleConnections)
	return c
}

func (c *client) moveTo(addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.moved)
	c.addr, c.moved = addr, make(chan struct{})
}

// call returns the status, and decodes a success into reply. With no answer it asks the next process. If there is
// none, or the test is over, it returns 0.
func (c *client) call(method, path, key, body string, reply any) int {
	for {
		c.mu.Lock()
		addr, moved := c.addr, c.moved
		c.mu.Unlock()
		status, err := c.try(method, "http://"+addr+path, key, body, reply)
		if err == nil {
			return status
		}
		select {
		case <-moved:
			c.repeats.Add(1)
		case <-c.t.Context().Done():
			return 0
		case <-time.After(testutil.Patience):
			c.t.Errorf("%s %s: %v", method, path, err)
			return 0
		}
	}
}

func (c *client) try(method, url, key, body string, reply any) (int, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), testutil.Patience)
	defer cancel()
	req := testutil.Must(http.NewRequestWithContext(ctx, method, url, strings.NewReader(body)))
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, err
	}
	answer, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err == nil && resp.StatusCode == http.StatusOK && reply != nil {
		err = json.Unmarshal(answer, reply)
	}
	return resp.StatusCode, err
}

func get[T any](c *client, path string) (reply T) {
	c.t.Helper()
	if status := c.call(http.MethodGet, path, "", "", &reply); status != http.StatusOK {
		c.t.Fatalf("GET %s: status %d", path, status)
	}
	return reply
}

// What the routes return.
type (
	bid struct {
		Bidder string
		Amount int64
	}
	lot struct {
		Seller, Payment  string
		Bids             []bid
		Closed, Credited bool
	}
	wallet struct {
		Deposited, Earned, Available int64
		Holds                        map[string]struct{ Amount int64 }
	}
	payment struct {
		Lot, To, Reference string
		Amount             int64
		Calls              int
	}
	catalog struct {
		Lots []struct{ Lot string }
		Next string
	}
	books struct {
		Balanced bool
		OpenLots int `json:"open_lots"`
	}
)
