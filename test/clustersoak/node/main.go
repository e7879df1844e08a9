// Command node is a process of the cluster soak: a node, or the NATS server. It runs until its input ends,
// and builds against the released code too.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

func main() {
	addr := flag.String("addr", "", "the server's host:port")
	store := flag.String("store", "", "be the server, with this directory")
	journal := flag.String("journal", "", "the node's journal")
	process := flag.Uint("process", 0, "the node's number")
	seed := flag.Uint64("seed", 1, "the seed of its traffic")
	flag.Parse()
	log.SetFlags(log.Lmicroseconds)
	var err error
	if *store != "" {
		err = runServer(*addr, *store)
	} else {
		err = runNode(*addr, *journal, control.Process(*process), *seed)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// runServer prints one status, once it accepts connections.
func runServer(addr, store string) error {
	server, err := embedded.Start(store, embedded.Listen(addr))
	if err != nil {
		return err
	}
	fmt.Println("{}")
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, server.Close())
}

type node struct {
	process control.Process
	seed    uint64
	ctx     *vertigo.Context
	link    *cluster.Node
	journal *os.File

	flooded atomic.Uint32 // a control.Slot
	logged  sync.Map      // the texts of the errors that this stretch has logged

	// The goroutine that reads the commands owns these.
	senders []*sender
	cancel  context.CancelFunc
	sending sync.WaitGroup

	mu       sync.Mutex // keeps statuses in order
	commands int
}

func runNode(addr, journal string, process control.Process, seed uint64) (err error) {
	n := &node{process: process, seed: seed, cancel: func() {}}
	n.flooded.Store(uint32(control.Anyone))
	if n.journal, err = os.OpenFile(journal, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	if n.link, err = cluster.Connect("nats://"+addr, cluster.WithCodec("soak", encode, decode)); err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithCluster(n.link))
	if err != nil {
		return err
	}
	n.ctx = rt.Context()
	if err := n.consume(); err != nil {
		return err
	}
	n.makeSenders()
	go func() {
		for ; ; time.Sleep(100 * time.Millisecond) {
			n.report(0)
		}
	}()
	for input := json.NewDecoder(os.Stdin); input.More(); n.report(1) {
		var c control.Command
		if err := input.Decode(&c); err != nil {
			return err
		}
		n.obey(c)
	}
	n.pause()
	err = rt.Close(context.Background())
	n.report(0)
	return err
}

func (n *node) obey(c control.Command) {
	switch c.Action {
	case control.Run:
		n.run(c.Stretch)
	case control.Flood:
		n.flooded.Store(uint32(c.To))
	case control.Pause:
		n.pause()
	case control.Flush:
		n.ask(control.Fast, control.Slow, control.Large, control.Request)
	case control.Reach:
		n.ask(control.Request)
	case control.Collect:
		runtime.GC()
		runtime.GC() // the second empties the pools
	}
}

func (n *node) report(finished int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.commands += finished
	stats, heap := n.link.Stats(), []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	if err := json.NewEncoder(os.Stdout).Encode(control.Status{
		Commands: n.commands, Peers: stats.Peers, Goroutines: runtime.NumGoroutine(), Heap: heap[0].Value.Uint64(),
		Undelivered: stats.Undelivered, MissedFrames: stats.MissedFrames, Malformed: stats.Malformed,
	}); err != nil {
		log.Fatal(err)
	}
}

func (n *node) record(id control.ID, event control.Event) {
	if id.Number == 0 {
		return
	}
	if err := control.Append(n.journal, id, event); err != nil {
		log.Fatal(err)
	}
}

// logOnce keeps an error's text, which the journal has no room for.
func (n *node) logOnce(what string, err error) {
	text := what + ": " + err.Error()
	if _, seen := n.logged.LoadOrStore(text, true); !seen {
		log.Print(text)
	}
}
