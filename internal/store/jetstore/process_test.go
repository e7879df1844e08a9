//go:build unix

package jetstore_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// process is an embedded server in a child process.
type process struct {
	*child.Process
	t    testing.TB
	args []string
	url  string
}

func startProcesses(t testing.TB, n int) []*process {
	testbroker.Require(t)
	addresses := freeAddresses(t, 2*n)
	all := make([]*process, n)
	for i := range all {
		p := &process{t: t, args: []string{serveCommand, t.TempDir(), addresses[n+i]}, url: "nats://" + addresses[n+i]}
		if n > 1 {
			p.args = append(append(p.args, addresses[i]), addresses[:n]...)
		}
		p.start()
		t.Cleanup(p.kill)
		all[i] = p
	}
	return all
}

// start leaves the clean-up to startProcesses, so that a restarted server too outlasts its clients.
func (p *process) start() {
	p.Process = testutil.Must(child.Start(child.Pipe, os.Stderr, os.Args[0], p.args...))
	defer func() { _ = p.Output().Close() }() // the server prints one line
	testutil.Must(bufio.NewReader(p.Output()).ReadString('\n'))
}

func (p *process) kill()   { p.Kill() }
func (p *process) stop()   { testutil.OK(p.t, p.Stop(testutil.Patience)) }
func (p *process) freeze() { testutil.OK(p.t, p.Freeze()) }
func (p *process) resume() { testutil.OK(p.t, p.Resume()) }

// counter raises a record by compare-and-set, and moves an item with it. It checks what each outcome promises.
type counter struct {
	b      storage.Backend
	id     string
	raised atomic.Int64
}

func (c *counter) item(n int) storage.Key {
	return storage.Key{Partition: home, ID: c.id + " items", Item: strconv.Itoa(n)}
}

func (c *counter) run(t *testing.T, stop *atomic.Bool) {
	least, notApplied := 0, map[string]bool{}
	for try := 0; !stop.Load(); try++ {
		limit, cancel := context.WithTimeout(ctx, 5*time.Second)
		records, err := c.b.Get(limit, []storage.Key{key(c.id)})
		if err == nil {
			n, value := 0, string(records[0].Value)
			_, _ = fmt.Sscan(value, &n)
			if n < least || notApplied[value] {
				t.Errorf("%s is %q after %d; refused: %v", c.id, value, least, notApplied[value])
			}
			least, value = n, fmt.Sprint(n+1, try)
			_, err = c.b.Commit(limit, []storage.Write{put(c.id, value).If(records[0].Version), storage.Delete(c.item(n)), storage.Put(c.item(n+1), nil)})
			notApplied[value] = isCertain(err)
			if err == nil {
				least++
				c.raised.Add(1)
			} else if errors.Is(err, storage.ErrRefused) {
				t.Errorf("a commit is refused for good: %v", err)
			}
		}
		cancel()
	}
}

// whileCounting runs faults, which may wait until each counter has gone on. It then checks that no commit is torn,
// and that no deleted item has come back.
func whileCounting(t *testing.T, s *store, urls string, faults func(awaitProgress func())) {
	var stop atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer stop.Store(true)
	counters := make([]*counter, 3)
	for i := range counters {
		counters[i] = &counter{b: s.openOn(connect(t, urls)), id: strconv.Itoa(i)}
		running.Go(func() { counters[i].run(t, &stop) })
	}
	faults(func() {
		for _, c := range counters {
			goal := c.raised.Load() + 10
			eventually(t, func(context.Context) error {
				if c.raised.Load() < goal {
					return errors.New("a counter does not go on")
				}
				return nil
			})
		}
	})
	stop.Store(true)
	running.Wait()
	for _, c := range counters {
		eventually(t, func(ctx context.Context) error {
			return testutil.Err(c.b.Commit(ctx, []storage.Write{put("catch up", "")}))
		})
		var n int
		testutil.Must(fmt.Sscan(string(get(c.b, key(c.id)).Value), &n))
		testutil.Equal(t, int64(n) >= c.raised.Load(), true)
		for range 10 { // of which each replica is likely to answer one
			testutil.Are(t, testutil.Must(c.b.Keys(ctx, storage.Range{Partition: home, ID: c.item(n).ID})), c.item(n))
		}
	}
}

func TestALoneServerIsKilled(t *testing.T) {
	t.Parallel()
	p := startProcesses(t, 1)[0]
	whileCounting(t, newStore(t, connect(t, p.url), 1), p.url, func(awaitProgress func()) {
		for began := time.Now(); time.Since(began) < 3*time.Second; { // until many tombstones have expired
			awaitProgress()
			p.kill()
			p.start()
		}
		awaitProgress()
	})
}

func TestTheLeaderIsKilled(t *testing.T) { loseLeader(t, (*process).kill, (*process).start) }

func TestTheLeaderIsFrozen(t *testing.T) { loseLeader(t, (*process).freeze, (*process).resume) }

// leaderOf waits until the stream has a leader and all its replicas, and returns the leader and the others' URLs.
func leaderOf(s *store, all []*process) (leader *process, others string) {
	var info *jetstream.StreamInfo
	eventually(s.t, func(ctx context.Context) (err error) {
		if info, err = s.Info(ctx); err == nil && (info.Cluster.Leader == "" ||
			slices.ContainsFunc(info.Cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current })) {
			err = errors.New("a server is missing")
		}
		return err
	})
	at := slices.IndexFunc(all, func(p *process) bool { return connect(s.t, p.url).ConnectedServerName() == info.Cluster.Leader })
	return all[at], all[(at+1)%3].url + "," + all[(at+2)%3].url
}

func loseLeader(t *testing.T, fail, mend func(*process)) {
	t.Parallel()
	all := startProcesses(t, 3)
	s := newStore(t, connect(t, all[0].url), 3)
	leader, others := leaderOf(s, all)
	whileCounting(t, s, others, func(awaitProgress func()) {
		awaitProgress()
		fail(leader)
		awaitProgress()
		mend(leader)
		awaitProgress()
	})
}

// BenchmarkLostServer measures the longest commit while one of three servers goes, and how long after the new leader's
// election that ended. Run it with -benchtime 3x.
func BenchmarkLostServer(b *testing.B) {
	all := startProcesses(b, 3)
	s := newStore(b, connect(b, all[0].url), 3)
	for _, name := range []string{"follower/killed", "leader/stopped", "leader/killed"} {
		b.Run(name, func(b *testing.B) {
			var longest, sum, late time.Duration
			for b.Loop() {
				victim, url := leaderOf(s, all)
				if strings.HasPrefix(name, "follower") {
					victim, url = all[(slices.Index(all, victim)+1)%3], victim.url
				}
				lose := victim.kill
				if strings.HasSuffix(name, "stopped") {
					lose = victim.stop
				}
				conn := connect(b, url)
				elections := testutil.Must(conn.SubscribeSync("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.*"))
				pause, ended := longestCommit(b, s.openOn(conn), lose)
				if msg, err := elections.NextMsg(time.Millisecond); err == nil {
					var elected struct{ Timestamp time.Time }
					testutil.OK(b, json.Unmarshal(msg.Data, &elected))
					late = max(late, ended.Sub(elected.Timestamp))
				}
				longest, sum = max(longest, pause), sum+pause
				victim.start()
			}
			b.ReportMetric(float64(sum.Milliseconds())/float64(b.N), "mean-ms")
			b.ReportMetric(float64(longest.Milliseconds()), "max-ms")
			b.ReportMetric(float64(late.Milliseconds()), "max-ms-after-election")
		})
	}
}

// longestCommit commits, with retries, all through a fault and a little past it.
func longestCommit(b *testing.B, backend storage.Backend, fault func()) (longest time.Duration, ended time.Time) {
	var over atomic.Bool
	go func() {
		fault()
		over.Store(true)
	}()
	for after := 0; after < 20; {
		began := time.Now()
		eventually(b, func(ctx context.Context) error { return testutil.Err(backend.Commit(ctx, puts(2, 1))) })
		if took := time.Since(began); took > longest {
			longest, ended = took, time.Now()
		}
		if over.Load() {
			after++
		}
	}
	return longest, ended
}

// The client blocks once the socket is full, and then holds up every other call too.
func TestCallsEndWithTheirContextsWhileTheServerIsFrozen(t *testing.T) {
	t.Parallel()
	p := startProcesses(t, 1)[0]
	b := newStore(t, connect(t, p.url), 1).open()
	version := testutil.Must(commit(b, put("lease", "")))
	p.freeze()
	defer p.resume()
	writes := append(puts(5, storage.MaxValue), put("lease", "").If(version))
	ended := make(chan error)
	go func() {
		defer close(ended)
		for range 8 {
			ended <- testutil.Err(b.Commit(testutil.Within(t, ctx, 50*time.Millisecond), writes))
			clear(writes[0].Value) // which is the caller's again
		}
		ended <- testutil.Err(b.Get(testutil.Within(t, ctx, 50*time.Millisecond), []storage.Key{key("0")}))
	}()
	for range 9 {
		err := testutil.Receive(t, ended)
		testutil.Is(t, err, context.DeadlineExceeded)
		testutil.Equal(t, isCertain(err), false)
	}
}
