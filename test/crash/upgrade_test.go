package crash

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

const (
	clusterSize = 3
	fewBidders  = 6  // the final checks read every lot in turn, so more load makes them slow
	bidsPerNode = 20 // that each node must accept in each phase
	samples     = 3  // of each kind of request in each phase, which are repeated in all later ones
)

func TestAnUpgradeAndARollBackLoseNothingAndRepeatNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the last release, and replaces a node twelve times")
	}
	released, err := build.Commit(t.TempDir(), build.Release, "examples/auction")
	build.Require(t, err)
	// Today's auction has an index, which cannot be hosted beside the release. So the library is upgraded first.
	unchanged, err := build.Unchanged(t.TempDir(), "examples/auction")
	build.Require(t, err)
	s := newSite(t, released)
	front := newBalancer(t, s.addrs...)
	lasting := openLots(t, front.client, 25)
	l := &load{client: front.client}
	stop := l.start(*seed, fewBidders)
	receipts := awaitProgress(t, front)
	testutil.Equal(t, front.client.call(http.MethodPost, "/wallets/ada/deposits", "first", `{"amount": 500}`, nil), http.StatusOK)
	testutil.Equal(t, front.client.call(http.MethodPost, "/lots/"+lasting[0]+"/bids", "first", `{"bidder": "ada", "amount": 250}`, nil), http.StatusOK)

	passes := []struct{ name, file string }{
		{"this library", unchanged}, {"the release", released}, {"this library", unchanged}, {"this auction", program},
	}
	for pass, to := range passes {
		for i := range clusterSize {
			// The kill takes another node in each pass, so it ends each version, and in a mixed cluster too.
			end, how := (*process).stop, "stopped"
			if i == pass%clusterSize {
				end, how = (*process).kill, "killed"
			}
			began := time.Now()
			end(s.nodes[i], t)
			s.start(i, to.file)
			s.nodes[i].address(t)

			// At the end of a pass, no node has the version that answered before the pass.
			repeat(t, newBalancer(t, s.addrs[i]).client, receipts)
			receipts = append(receipts, awaitProgress(t, front)...)
			t.Logf("node %d was %s and now runs %s: the step took %v", i+1, how, to.name, time.Since(began).Round(time.Millisecond))
		}
	}
	stop()

	// The hold that the release made backs a raise.
	testutil.Equal(t, l.call(http.MethodPost, "/lots/"+lasting[0]+"/bids", "raise", `{"bidder": "ada", "amount": 260}`, nil), http.StatusOK)
	awaitRest(t, l.client, len(lasting))
	testutil.Equal(t, get[wallet](l.client, "/wallets/ada").Available, 240)
	testutil.Are(t, listLots(l.client), lasting...) // the index has the lots that the release opened, and none that has closed
	payments, repeated := checkPayments(t, l, checkLots(t, l))
	for _, node := range s.nodes {
		node.kill(t)
	}
	t.Logf("%d bids accepted and %d refused, on %d lots; %d tries got no answer", l.accepted, l.refused, len(l.lots), front.repeats.Load())
	t.Logf("%d payments, of which %d were asked for more than once", payments, repeated)
}

// awaitProgress begins a phase, and waits until every node has accepted bids in it, wallets have been filled, lots
// have been opened, and one has been sold and paid for. It returns some receipts of each kind.
func awaitProgress(t *testing.T, front *balancer) []receipt {
	t.Helper()
	p := front.beginPhase()
	var bids []receipt
	for _, addr := range front.addrs {
		accepted := p.await(t, "bids accepted by "+addr, bidsPerNode, func(r receipt) bool { return r.addr == addr && r.isBid() })
		bids = append(bids, accepted[:samples]...)
	}
	deposits := p.await(t, "deposits", samples, receipt.isDeposit)
	opened := p.await(t, "opened lots", samples, receipt.isOpening)
	awaitPayment(t, front.client, p)
	return slices.Concat(deposits, opened, bids)
}

// awaitPayment waits for a lot's reminder and the two sends that follow it. Another process gives no signal of those.
// Any lot will do, since one whose leader has raised waits until that wallet's host has the method.
func awaitPayment(t *testing.T, c *client, p *phase) {
	t.Helper()
	for n, end := 1, time.Now().Add(testutil.Patience); time.Now().Before(end); n++ {
		path := strings.TrimSuffix(p.await(t, "bids", n, receipt.isBid)[n-1].path, "/bids")
		if get[lot](c, path).Payment != "" {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatal("no lot was paid for")
}

// repeat makes acknowledged requests again, and wants their first replies. One that counts twice also shows in the books.
func repeat(t *testing.T, c *client, receipts []receipt) {
	var calls sync.WaitGroup
	for _, r := range receipts {
		calls.Go(func() {
			var reply json.RawMessage
			status := c.call(r.method, r.path, r.key, r.body, &reply)
			if status != http.StatusOK || string(reply) != r.reply {
				t.Errorf("%s %s with the key %s got %s at first, and now status %d and %s", r.method, r.path, r.key, r.reply, status, reply)
			}
		})
	}
	calls.Wait()
}

// site is the processes of -nodes 3, with the test as their supervisor: the program's own pauses before each restart.
type site struct {
	t        *testing.T
	dir      string
	released string // the program of the last release
	peers    []string
	nodes    [clusterSize]*process
	addrs    []string // for HTTP
}

// newSite returns once all the nodes serve, with the last release.
func newSite(t *testing.T, released string) *site {
	free := testutil.Must(child.FreeAddresses(2 * clusterSize))
	s := &site{t: t, dir: t.TempDir(), released: released, peers: free[:clusterSize], addrs: free[clusterSize:]}
	for i := range s.nodes {
		s.start(i, released)
	}
	for _, node := range s.nodes {
		node.address(t)
	}
	return s
}

// start runs a node with the arguments that -nodes gives it.
func (s *site) start(i int, file string) {
	name := fmt.Sprint("node-", i+1)
	node := runProgram(s.t, file, "-child", "-data", filepath.Join(s.dir, name), "-listen", s.addrs[i],
		"-cluster", s.peers[i], "-peers", strings.Join(s.peers, ","), "-postgres", "")
	node.released = file == s.released
	s.nodes[i] = node
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("%s, as %s, said:\n%.5000s", name, filepath.Base(file), node.said())
		}
	})
}
