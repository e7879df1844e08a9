package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The long freeze alone would take as long as all the rest.
func TestAShortSoakAccountsForEveryMessage(t *testing.T) {
	short.Skip(t, "it starts processes")
	t.Parallel()
	dir, brief := t.TempDir(), slices.DeleteFunc(faultNames(), func(name string) bool { return name == "long-freeze" })
	if err := run(t.Output(), dir, settings{seed: 1, faults: brief, healthy: 500 * time.Millisecond, patience: 8 * time.Second}); err != nil {
		for _, log := range testutil.Must(filepath.Glob(filepath.Join(dir, "*.log"))) {
			t.Logf("%s:\n%.5000s", filepath.Base(log), testutil.Must(os.ReadFile(log)))
		}
		t.Fatal(err)
	}
}

// The first release does not count what a node held when it was killed. A node may hold nothing just then, so it has ten tries.
func TestTheReleasedCodeFails(t *testing.T) {
	short.Skip(t, "it starts processes")
	t.Parallel()
	const uncounted = "losses were not counted"
	var err error
	for seed := uint64(1); seed <= 10 && (err == nil || !strings.Contains(err.Error(), uncounted)); seed++ {
		err = run(io.Discard, t.TempDir(), settings{seed: seed, faults: []string{"kill"}, released: true, healthy: 500 * time.Millisecond, patience: 2 * time.Second})
		if errors.Is(err, build.ErrNoRelease) {
			build.Require(t, err)
		}
	}
	testutil.Says(t, err, uncounted)
}

func TestAnUnknownFaultIsRefused(t *testing.T) {
	testutil.Says(t, run(io.Discard, t.TempDir(), settings{faults: []string{"flood"}}), `no fault "flood"`, "throttle")
}
