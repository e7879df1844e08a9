// Bench runs the same workloads on Vertigo, on stock protoactor, and on plain goroutines and channels.
// The contenders take turns in one process, every count is checked, and it prints medians and ratios.
//
//	go run ./test/bench [-rounds N] [-only NAME,...] [-store NAME,...] [-scale F] [-dbos DIR] [-cpuprofile FILE]
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
)

// options are the command line's.
type options struct {
	rounds    int
	scale     float64
	only      []string
	stores    []string
	contender string
	dbos      string
}

func (o options) size(full int) int { return max(1, int(float64(full)*o.scale)) }

func (o options) wants(name string) bool { return len(o.only) == 0 || slices.Contains(o.only, name) }

// section is one table of the report.
type section struct {
	names []string // what -only can choose
	run   func(io.Writer, options) error
}

func sections() []section {
	return []section{
		{workloadNames(), runWorkloads},
		{[]string{"neighbour"}, runNeighbour},
		{[]string{"sleepers"}, runSleepers},
		{[]string{"bystander"}, runBystander},
		{[]string{"latency"}, runLatency},
		{[]string{"metrics"}, runMetrics},
		{[]string{"footprint"}, runFootprint},
		{[]string{"scale"}, runScale},
		{[]string{"growth"}, runGrowth},
		{[]string{"overload"}, runOverload},
		{[]string{"http"}, runHTTP},
		{[]string{"bridge"}, runBridge},
		{[]string{"volatile"}, runVolatile},
		{[]string{"turns"}, runTurns},
		{[]string{"durable"}, runDurable},
		{[]string{"stored"}, runStored},
		{[]string{"large"}, runLarge},
		{[]string{"cluster"}, runCluster},
		{storeWorkloadNames(), runStoreWorkloads},
	}
}

func main() {
	holdIfAsked()
	serveIfAsked()
	var opts options
	flag.IntVar(&opts.rounds, "rounds", 5, "how many times each contender runs each workload")
	flag.Float64Var(&opts.scale, "scale", 1, "multiply the length of each run by this")
	flag.StringVar(&opts.contender, "contender", "", "run the workloads on this contender alone, for profiling")
	flag.StringVar(&opts.dbos, "dbos", "test/dbos", "the directory of the program that runs workflows on DBOS, or nothing to skip it")
	flag.Func("only", "run only these, separated by commas: "+strings.Join(allNames(), ", "), func(list string) error {
		opts.only = strings.Split(list, ",")
		return nil
	})
	flag.Func("store", "run "+strings.Join(storeWorkloadNames(), ", ")+" only on these: "+strings.Join(storeNames, ", "), func(list string) error {
		opts.stores = strings.Split(list, ",")
		return nil
	})
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	if err := profiled(*profile, func() error { return run(os.Stdout, opts) }); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func allNames() []string {
	var names []string
	for _, s := range sections() {
		names = append(names, s.names...)
	}
	return names
}

func profiled(path string, fn func() error) error {
	if path == "" {
		return fn()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = fn()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

func run(out io.Writer, opts options) error {
	if opts.rounds < 1 || opts.scale <= 0 {
		return errors.New("-rounds and -scale must be positive")
	}
	if !slices.ContainsFunc(contenders, func(c entrant) bool { return opts.contender == "" || c.name == opts.contender }) {
		return fmt.Errorf("there is no contender %q", opts.contender)
	}
	for _, name := range opts.only {
		if !slices.Contains(allNames(), name) {
			return fmt.Errorf("there is no %q; choose from %s", name, strings.Join(allNames(), ", "))
		}
	}
	for _, name := range opts.stores {
		if !slices.Contains(storeNames, name) {
			return fmt.Errorf("there is no store %q; choose from %s", name, strings.Join(storeNames, ", "))
		}
	}
	fmt.Fprintf(out, "%s %s/%s, GOMAXPROCS %d, median of %d\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), opts.rounds)
	for _, s := range sections() {
		if !slices.ContainsFunc(s.names, opts.wants) {
			continue
		}
		fmt.Fprintln(out)
		if err := s.run(out, opts); err != nil {
			return err
		}
	}
	return nil
}
