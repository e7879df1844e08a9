// Soak runs runtimes, one after another and under each placement in turn, with mixed traffic, overload, panics,
// replacements, undeploys, handlers that block, stalled clients, entities with backlogs of slow and failing work,
// shared data on the same disk store, the bridge and streams of events, and closes each in the middle of it. It fails
// unless every message and turn is accounted for, all other work has a result or is logged as cancelled, and no
// goroutine is left.
//
//	go run -race ./test/soak -for 10m
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/scheduler"
)

// maxExtraRounds allows for a slow machine, where a short round may be closed before its traffic begins.
const maxExtraRounds = 20

// maxHeapLeft is well below what a leak of each runtime, or of each message, adds up to in ten minutes.
const maxHeapLeft = 64 << 20

var placements = []scheduler.Placement{scheduler.Balanced, scheduler.Pinned}

func main() {
	length := flag.Duration("for", 20*time.Second, "how long to go on")
	seed := flag.Uint64("seed", 1, "of the choices made; the timing differs from run to run all the same")
	flag.Parse()
	if err := run(os.Stdout, *length, *seed); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, length time.Duration, seed uint64) error {
	if length <= 0 {
		return errors.New("-for must be positive")
	}
	random, counts, before := rand.New(rand.NewPCG(seed, 0)), new(accounting), goleak.IgnoreCurrent()
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // the verdict matters more
	counts.stored.dir = dir
	rounds, extraRounds := 0, 0
	for end := time.Now().Add(length); time.Now().Before(end) || counts.missing() != nil || rounds < len(placements); rounds++ {
		if time.Now().After(end) {
			extraRounds++
			if extraRounds > maxExtraRounds {
				return fmt.Errorf("there were no %s: %v", strings.Join(counts.missing(), ", no "), counts)
			}
		}
		lifetime := min(time.Duration(random.Int64N(int64(4*time.Second))), length)
		if err := errors.Join(runRound(counts, placements[rounds%len(placements)], random.Uint64(), lifetime), counts.balance(), goleak.Find(before)); err != nil {
			return fmt.Errorf("round %d: %w", rounds+1, err)
		}
	}
	if err := counts.auditStore(); err != nil {
		return err
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	if memory.HeapAlloc > maxHeapLeft {
		return fmt.Errorf("%d bytes of heap are left after the last close", memory.HeapAlloc)
	}
	fmt.Fprintf(out, "%d runtimes; %v; %.1f MB of heap left\n%v", rounds, counts, float64(memory.HeapAlloc)/1e6, &counts.events)
	return nil
}
