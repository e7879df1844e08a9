package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/short"
)

func TestMain(m *testing.M) {
	holdIfAsked()
	serveIfAsked()
	m.Run()
}

// Every workload checks its own counts, so a short run tests them all. No figure is judged here.
func TestEveryWorkloadRunsAndCounts(t *testing.T) {
	short.Skip(t, "it starts servers and a process")
	var out strings.Builder
	opts := options{rounds: 1, scale: 0.002} // without DBOS, which would have to be downloaded
	if raceDetector {
		opts.contender = "vertigo" // the futures of stock protoactor have races of their own
	}
	if err := run(&out, opts); err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat(workloadNames(), storeWorkloadNames(), []string{"growth", "overload", "sleepers", "bystander"}) {
		if !strings.Contains(out.String(), name) {
			t.Errorf("the report lacks %s:\n%s", name, &out)
		}
	}
}

func TestDBOSThatCannotBeBuiltSaysWhy(t *testing.T) {
	program, err := buildDBOS(filepath.Join(t.TempDir(), "absent"), t.TempDir())
	if program != "" || err == nil || !strings.Contains(err.Error(), "absent cannot be built") {
		t.Fatalf("got %q and %v, want no program and the cause", program, err)
	}
}

func TestUnknownStoreIsRefused(t *testing.T) {
	err := run(new(strings.Builder), options{rounds: 1, scale: 1, stores: []string{"tape"}})
	if err == nil || !strings.Contains(err.Error(), replicatedStore) {
		t.Fatalf("got %v, want the list of stores", err)
	}
}

func TestUnknownWorkloadIsRefused(t *testing.T) {
	err := run(new(strings.Builder), options{rounds: 1, scale: 1, only: []string{"pingpang"}})
	if err == nil || !strings.Contains(err.Error(), "pingpong") {
		t.Fatalf("got %v, want the list of workloads", err)
	}
}
