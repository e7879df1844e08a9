// Command clustersoak runs three nodes and a NATS server as processes, under traffic and one fault after
// another, and accounts for every message.
//
//	go run ./test/clustersoak -for 2m -seed 1
//
// Time is divided into stretches: a fault and the recovery from it, or a healthy one in between. After each the
// traffic pauses, and the nodes' journals must agree with the rules in stretch.go. The seed fixes the faults and
// the traffic, but not their timing. A run that fails keeps its journals and logs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/vertigo/vertigo/test/internal/build"
)

type settings struct {
	duration time.Duration // the faults are repeated for so long, and each comes at least once
	seed     uint64
	faults   []string
	released bool
	healthy  time.Duration // the length of a healthy stretch
	patience time.Duration // the wait for late messages and counts, before they are taken as missing
}

func main() {
	s := settings{healthy: 2 * time.Second, patience: 8 * time.Second}
	flag.DurationVar(&s.duration, "for", 2*time.Minute, "how long to go on; each fault comes at least once")
	flag.Uint64Var(&s.seed, "seed", 1, "the seed of the faults and the traffic")
	flag.BoolVar(&s.released, "released", false, "run the first release, which fails")
	names := flag.String("faults", strings.Join(faultNames(), ","), "the faults to choose from")
	flag.Parse()
	s.faults = strings.Split(*names, ",")
	dir, err := os.MkdirTemp("", "clustersoak")
	if err == nil {
		err = run(os.Stdout, dir, s)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nThe seed was %d. The journals and logs are in %s\n", err, s.seed, dir)
		os.Exit(1)
	}
	_ = os.RemoveAll(dir)
}

func run(out io.Writer, dir string, s settings) (err error) {
	chosen, err := chooseFaults(out, s.faults)
	if err != nil {
		return err
	}
	var program string
	if s.released {
		program, err = build.FirstReleased(dir, "test/clustersoak/node", "test/clustersoak/control")
	} else {
		program, err = build.Current(dir, "test/clustersoak/node", fmt.Sprint("-race=", build.HasRaceDetector()))
	}
	if err != nil {
		return err
	}
	k := &soak{
		settings: s, out: out, site: &site{dir: dir, program: program, seed: s.seed},
		ledger: newLedger(), random: rand.New(rand.NewPCG(s.seed, 0)),
	}
	defer func() { err = errors.Join(err, k.site.close()) }()
	if err := k.site.start(); err != nil {
		return err
	}
	return k.run(chosen)
}
