package handover

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testlink"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const (
	nodeCount = 3
	maxDelay  = 2 * time.Millisecond
)

// world is one run: the nodes, and what joins them.
type world struct {
	*history
	seed            uint64
	network         *testlink.Network
	store           *storetest.Replicated
	lives           []*node // every node that there has been
	places          [nodeCount]atomic.Pointer[node]
	calls, stopping sync.WaitGroup
}

// node is one runtime. Its own goroutine starts, deploys and closes it, so that the script waits for none of that.
type node struct {
	name    string
	link    *testlink.Node
	store   *storetest.Replica
	orders  chan verb
	runtime atomic.Pointer[testutil.Runtime] // nil until it has started
	killed  bool

	frozen, ending atomic.Bool
}

// run plays a script under load, and checks all that followed. The bubble fails it if a goroutine is left.
func run(t *testing.T, seed uint64, s script) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // which leaves Go fewer choices
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(t *testing.T) {
		dice := rand.New(rand.NewPCG(seed, 1))
		w := &world{history: newHistory(t, s.isGraceful()), seed: seed, network: testlink.New(seed, maxDelay)}
		lag := pick(dice, []time.Duration{10 * time.Millisecond, 100 * time.Millisecond, time.Second})
		w.store = &storetest.Replicated{Seed: seed, MaxDelay: maxDelay, MaxLag: lag, OnCommit: w.checkCommit}
		defer w.end(s)

		w.take(join, 0)
		w.restore()
		time.Sleep(lag + brief)
		w.load(dice, brief)
		for _, step := range s {
			w.take(step.verb, step.node)
			w.load(dice, step.then)
		}
		w.restore()
		w.load(dice, brief)
		w.calls.Wait()
		w.checkEnd(w.caller(dice).ctx())
	})
}

func (w *world) restore() {
	for _, n := range w.lives {
		w.heal(n)
	}
	for place := range w.places {
		w.take(join, place)
	}
}

func (w *world) end(s script) {
	for place := range w.places {
		w.take(shutDown, place)
	}
	w.stopping.Wait()
	time.Sleep(2 * time.Second) // protoactor's dead-letter throttle ends
	if w.t.Failed() {
		w.t.Logf("-seed %d, with a lag of up to %v and the script %v", w.seed, w.store.MaxLag, s)
		for _, n := range w.lives {
			w.t.Logf("the log of %s:\n%s", n.name, n.runtime.Load().Log())
		}
	}
}

func (w *world) take(v verb, place int) {
	if w.places[place].Load() == nil && v == join {
		w.places[place].Store(w.start(fmt.Sprintf("node%d.%d", place, len(w.lives))))
	}
	n := w.places[place].Load()
	if n == nil {
		return
	}
	switch v {
	case join, leave:
		n.orders <- v
	case kill:
		n.killed = true
		n.link.Kill()
		n.store.Cut(true)
		n.freeze(false)
		fallthrough
	case shutDown:
		n.ending.Store(true)
		close(n.orders)
		w.places[place].Store(nil)
	case freeze:
		n.freeze(true)
	case cutLink:
		n.link.Cut(true)
	case cutPair:
		if next := w.places[(place+1)%nodeCount].Load(); next != nil {
			w.network.CutPair(n.link, next.link, true)
		}
	case cutStore:
		n.store.Cut(true)
	case failCommits:
		n.failCommits(rand.New(rand.NewPCG(w.seed, uint64(time.Now().UnixNano()))))
	case heal:
		w.heal(n)
	}
}

func (w *world) heal(n *node) {
	for _, other := range w.lives {
		w.network.CutPair(n.link, other.link, false)
	}
	n.link.Cut(false)
	n.store.Cut(n.killed)
	n.store.Always(storetest.Pass)
	n.freeze(false)
}

func (n *node) freeze(frozen bool) {
	n.frozen.Store(frozen)
	n.link.Freeze(frozen)
	n.store.Freeze(frozen)
}

func (n *node) failCommits(dice *rand.Rand) {
	var mu sync.Mutex
	n.store.Always(func(writes []storage.Write, apply func() error) error {
		mu.Lock()
		defer mu.Unlock()
		faults := []storetest.Fault{storetest.Pass, storetest.Pass, storetest.Fail, storetest.LoseReply, storetest.Late(upTo(dice, 5*maxDelay))}
		return pick(dice, faults)(writes, apply)
	})
}

func (w *world) start(name string) *node {
	n := &node{name: name, store: w.store.Replica(name), orders: make(chan verb, 64)}
	n.link = w.network.Add(name, n.store)
	w.lives = append(w.lives, n)
	w.stopping.Go(func() {
		r := testutil.New(w.t, vertigo.WithCluster(n.link), vertigo.WithEventLoops(1))
		n.runtime.Store(r)
		var hosts *deploy.Deployment
		for order := range n.orders {
			var err error
			if order == join && hosts == nil {
				hosts, err = deploy.Func(r.Ctx, w.host(name), deploy.Instances(2))
			} else if order == leave && hosts != nil {
				err = hosts.Undeploy(context.Background())
				hosts = nil
			}
			w.mayFail(string(order), err)
		}
		w.mayFail("close", r.Close(context.Background()))
		testutil.Are(w.t, r.Panics.All())
	})
	return n
}

// load begins calls from the nodes that run, for so long. They come fastest at first, which is when keys move.
func (w *world) load(dice *rand.Rand, d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
		gap := min(2*time.Millisecond+time.Since(began)/4, 200*time.Millisecond)
		own := rand.New(rand.NewPCG(dice.Uint64(), 0))
		w.calls.Go(func() { w.call(own) })
		time.Sleep(min(upTo(dice, gap), d-time.Since(began)))
	}
}

// caller waits for a node that runs, and returns it.
func (w *world) caller(dice *rand.Rand) *node {
	for {
		n := w.places[dice.IntN(nodeCount)].Load()
		if n != nil && n.runs() {
			return n
		}
		time.Sleep(upTo(dice, brief))
	}
}

func (n *node) runs() bool { return n.runtime.Load() != nil && !n.frozen.Load() && !n.ending.Load() }

func (n *node) ctx() context.Context { return n.runtime.Load().Ctx }
