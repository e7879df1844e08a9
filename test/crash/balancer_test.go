package crash

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// balancer is a client's transport to a cluster. It gives requests to the nodes in turn, each until it is answered.
// It is not told that a node is about to stop, so requests are under way when one does.
type balancer struct {
	client    *client // whose calls go through the balancer
	transport http.RoundTripper
	addrs     []string
	phase     atomic.Pointer[phase]
	turn      atomic.Int64
	repeats   atomic.Int64 // tries that got no answer
}

// phase lasts from one change of a cluster's nodes to the next.
type phase struct {
	acknowledged testutil.List[receipt] // of the tries that began in the phase
}

// receipt is a request with an Idempotency-Key that succeeded.
type receipt struct {
	addr                           string
	method, path, key, body, reply string
}

func (r receipt) isBid() bool     { return strings.HasSuffix(r.path, "/bids") }
func (r receipt) isDeposit() bool { return strings.HasSuffix(r.path, "/deposits") }
func (r receipt) isOpening() bool { return r.method == http.MethodPut }

// await returns the first n receipts that match, once there are so many.
func (p *phase) await(t *testing.T, what string, n int, matches func(receipt) bool) []receipt {
	t.Helper()
	var found []receipt
	for end := time.Now().Add(testutil.Patience); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		found = slices.DeleteFunc(p.acknowledged.All(), func(r receipt) bool { return !matches(r) })
		if len(found) >= n {
			return found[:n]
		}
	}
	t.Fatalf("the load made no progress: %d %s, want %d", len(found), what, n)
	return nil
}

func newBalancer(t *testing.T, addrs ...string) *balancer {
	c := newClient(t, "cluster")
	b := &balancer{client: c, transport: c.http.Transport, addrs: addrs}
	c.http = &http.Client{Transport: b}
	b.phase.Store(new(phase))
	return b
}

func (b *balancer) beginPhase() *phase {
	p := new(phase)
	b.phase.Store(p)
	return p
}

func (b *balancer) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := readAndClose(req.Body)
	if err != nil {
		return nil, err
	}
	for {
		resp, err := b.try(req, body)
		if err == nil {
			return resp, nil
		}
		b.repeats.Add(1)
		select {
		case <-req.Context().Done():
			return nil, err
		case <-time.After(10 * time.Millisecond): // so as not to spin while no node can answer
		}
	}
}

// try asks the next node. A status of 503 or 504 is no answer: it says that the outcome is not known.
func (b *balancer) try(req *http.Request, body []byte) (*http.Response, error) {
	p := b.phase.Load()
	addr := b.addrs[b.turn.Add(1)%int64(len(b.addrs))]
	req = req.Clone(req.Context())
	req.URL.Host = addr
	req.Body = io.NopCloser(bytes.NewReader(body))
	resp, err := b.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	reply, err := readAndClose(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusServiceUnavailable || resp.StatusCode == http.StatusGatewayTimeout {
		return nil, fmt.Errorf("%s: %s", addr, resp.Status)
	}
	key := req.Header.Get("Idempotency-Key")
	if key != "" && resp.StatusCode == http.StatusOK {
		p.acknowledged.Add(receipt{addr, req.Method, req.URL.Path, key, string(body), string(bytes.TrimSpace(reply))})
	}
	resp.Body = io.NopCloser(bytes.NewReader(reply))
	return resp, nil
}

func readAndClose(body io.ReadCloser) ([]byte, error) {
	content, err := io.ReadAll(body)
	return content, errors.Join(err, body.Close())
}
