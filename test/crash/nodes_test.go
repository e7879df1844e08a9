package crash

import (
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	nodeProcess = regexp.MustCompile(`is process (\d+):`)
	bidding     = regexp.MustCompile(`(bidding) at`)
)

// await returns the first group of n matches in the output, once there are so many.
func (p *process) await(t *testing.T, pattern *regexp.Regexp, n int) (found []string) {
	t.Helper()
	enough := func(text string) bool { return len(pattern.FindAllStringIndex(text, n)) == n }
	if err := p.log.Await(p.Process, 2*time.Minute, enough); err != nil {
		t.Fatalf("the program never said %v %d times: %v:\n%s", pattern, n, err, p.said())
	}
	for _, match := range pattern.FindAllStringSubmatch(p.said(), n) {
		found = append(found, match[1])
	}
	return found
}

func TestThreeNodesSurviveTheLossOfOne(t *testing.T) {
	t.Run("JetStream", func(t *testing.T) { loseANode(t) })
	t.Run("PostgreSQL", func(t *testing.T) { loseANode(t, "-postgres", testpostgres.New(t).Database(t)) })
}

func loseANode(t *testing.T, args ...string) {
	house := run(t, append(args, "-child", "-nodes", "3", "-data", t.TempDir(), "-listen", "127.0.0.1:0")...)
	addrs := house.await(t, announcement, 3)

	// Each node streams lots of all three.
	c := newClient(t, addrs[0])
	watched := openLots(t, c, 20)
	streams := map[string]*stream{}
	broken := make(chan string, len(addrs))
	for _, addr := range addrs {
		streams[addr] = openStream(t, addr, watched, func() { broken <- addr })
		streams[addr].awaitLeader(t, watched, bid{})
	}

	// One generator bids at each node. That of the node which is killed is left waiting.
	generators := map[string]*process{}
	for _, addr := range addrs {
		generators[addr] = run(t, "-load", "3s", "-listen", addr)
	}
	// This lot is still open when the node dies, so the audits that follow must find its money held.
	testutil.Equal(t, c.call(http.MethodPost, "/wallets/ada/deposits", "first", `{"amount": 500}`, nil), http.StatusOK)
	testutil.Equal(t, c.call(http.MethodPut, "/lots/clock", "open", `{"seller": "grace", "seconds": 3600}`, nil), http.StatusOK)
	testutil.Equal(t, c.call(http.MethodPost, "/lots/clock/bids", "bid", `{"bidder": "ada", "amount": 120}`, nil), http.StatusOK)
	for _, generator := range generators {
		generator.await(t, bidding, 1)
	}
	victim := testutil.Must(strconv.Atoi(house.await(t, nodeProcess, 3)[*seed%3]))
	testutil.OK(t, testutil.Must(os.FindProcess(victim)).Kill())
	lost := testutil.Receive(t, broken)

	front := newBalancer(t, addrs...).client
	for _, name := range watched {
		testutil.Equal(t, front.call(http.MethodPost, "/lots/"+name+"/bids", "bid", `{"bidder": "ada", "amount": 1}`, nil), http.StatusOK)
	}
	delete(generators, lost)
	for addr, generator := range generators {
		<-generator.Exited()
		testutil.Has(t, generator.said(), "every acknowledged bid is there, and the money adds up")
		streams[addr].awaitLeader(t, watched, bid{"ada", 1})
	}
	house.await(t, announcement, len(addrs)+1) // the victim is back
	if err := house.Stop(2 * time.Minute); err != nil {
		t.Errorf("%v:\n%s", err, house.said())
	}
	house.checkLog(t) // the nodes write to it too
}
