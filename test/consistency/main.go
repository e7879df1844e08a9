// Command consistency tests entities, workflows, shared data and handlers that block, as Jepsen would. Nodes and servers
// are processes, and clients call the nodes while one fault follows another.
//
//	go run ./test/consistency -for 10m -store jetstream -seed 1
//	go run ./test/consistency -unfenced -faults late-commit -for 0   # fails, as it should
//	go run ./test/consistency -measure
//
// For the first half of each round of faults, some nodes host a kind without its index and its feed.
// After each fault, every node must again do writes of every workload, and its watchers must catch up.
// A node that closes must leave no goroutine and little memory, and some node must have had to add loops.
// At the end new nodes read everything back, and package check judges the history.
// The seed fixes the faults and each client's choices, but not their timing.
// A run that fails keeps its logs and its history, with a drawing of each key that is not linearizable.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

type settings struct {
	store    string
	duration time.Duration // the faults are repeated for so long, and each comes at least once
	seed     uint64
	faults   []string
	pause    time.Duration // the longest between a client's calls
	unfenced bool

	measure bool
	rounds  int
	keys    int
	idle    time.Duration
}

func main() {
	var s settings
	stores := flag.String("store", onJetStream+","+onPostgres, "the stores, one after the other")
	flag.DurationVar(&s.duration, "for", 2*time.Minute, "how long to go on, on each store; each fault comes at least once")
	flag.Uint64Var(&s.seed, "seed", 1, "the seed of the faults and the calls")
	names := flag.String("faults", strings.Join(faultNames(), ","), "the faults to choose from")
	flag.DurationVar(&s.pause, "pause", 40*time.Millisecond, "the longest pause between a client's calls")
	flag.BoolVar(&s.unfenced, "unfenced", false, "build the nodes without fencing, which fails")
	flag.BoolVar(&s.measure, "measure", false, "measure take-overs, moves and idle nodes instead")
	flag.IntVar(&s.rounds, "rounds", 5, "with -measure, how often each event is timed")
	flag.IntVar(&s.keys, "keys", 1_000_000, "with -measure, how many keys the idle cluster has stored")
	flag.DurationVar(&s.idle, "idle", 30*time.Second, "with -measure, for how long it is watched")
	keep := flag.Bool("keep", false, "keep the logs and the history of a run that passes")
	flag.Parse()
	s.faults = strings.Split(*names, ",")
	dir, err := os.MkdirTemp("", "consistency")
	if err == nil {
		err = run(os.Stdout, dir, strings.Split(*stores, ","), s)
	}
	switch {
	case err != nil:
		fmt.Fprintf(os.Stderr, "%v\nThe seed was %d. The logs and the history are in %s\n", err, s.seed, dir)
		os.Exit(1)
	case *keep:
		fmt.Println("The logs and the history are in", dir)
	default:
		_ = os.RemoveAll(dir)
	}
}

func run(out io.Writer, dir string, stores []string, s settings) error {
	if err := s.check(stores); err != nil {
		return err
	}
	compile, act := buildPrograms, runTrial
	if s.unfenced {
		compile = buildUnfenced
	}
	if s.measure {
		act = measure
	}
	p, err := compile(dir)
	if err != nil {
		return err
	}
	for _, s.store = range stores {
		if err := os.Mkdir(filepath.Join(dir, s.store), 0o700); err != nil {
			return err
		}
		if err := act(out, filepath.Join(dir, s.store), p, s); err != nil {
			return fmt.Errorf("on %s: %w", s.store, err)
		}
	}
	return nil
}

func (s settings) check(stores []string) error {
	for _, store := range stores {
		if store != onJetStream && store != onPostgres {
			return fmt.Errorf("there is no store %q: choose from %s, %s", store, onJetStream, onPostgres)
		}
	}
	if _, err := chooseFaults(s.faults); err != nil {
		return err
	}
	if s.pause <= 0 || s.rounds <= 0 || s.keys <= 0 || s.idle <= 0 {
		return fmt.Errorf("-pause, -rounds, -keys and -idle must be positive, not %v, %d, %d and %v", s.pause, s.rounds, s.keys, s.idle)
	}
	return nil
}
