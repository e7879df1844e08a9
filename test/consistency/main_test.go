package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onEachStore runs the trials side by side, whatever the number of processors, since they mostly wait.
func onEachStore(t *testing.T, compile func(string) (programs, error), test func(t *testing.T, p programs, store string)) {
	short.Skip(t, "it starts processes")
	t.Parallel()
	p, err := compile(t.TempDir())
	testutil.OK(t, err)
	var trials sync.WaitGroup
	defer trials.Wait()
	for _, store := range []string{onJetStream, onPostgres} {
		trials.Go(func() {
			t.Run(store, func(t *testing.T) {
				if store == onPostgres {
					testpostgres.Require(t)
				}
				test(t, p, store)
			})
		})
	}
}

// shortTrial has each fault once.
func shortTrial(t *testing.T, p programs, s settings) error {
	dir := t.TempDir()
	t.Cleanup(func() { showLogs(t, dir) })
	s.seed = 1
	s.pause = 150 * time.Millisecond
	return runTrial(t.Output(), dir, p, s)
}

func showLogs(t *testing.T, dir string) {
	if t.Failed() {
		for _, log := range testutil.Must(filepath.Glob(filepath.Join(dir, "*.log"))) {
			t.Logf("%s:\n%.5000s", filepath.Base(log), testutil.Must(os.ReadFile(log)))
		}
	}
}

func TestAShortRunIsConsistent(t *testing.T) {
	onEachStore(t, buildPrograms, func(t *testing.T, p programs, store string) {
		testutil.OK(t, shortTrial(t, p, settings{store: store, faults: slices.DeleteFunc(faultNames(), func(name string) bool {
			// On JetStream, cut-store cuts that same link.
			return name == "kill-all" || name == "kill-with-leader" || name == "cut-nats" && store == onJetStream
		})}))
	})
}

// The short run has this fault too, and passes.
func TestTheCheckFailsWithoutFencing(t *testing.T) {
	onEachStore(t, buildUnfenced, func(t *testing.T, p programs, store string) {
		err := shortTrial(t, p, settings{store: store, faults: []string{"late-commit"}, unfenced: true})
		fmt.Fprintln(t.Output(), "the check says:", err)
		testutil.Is(t, err, check.ErrNotLinearizable)
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	stores := []string{onJetStream}
	testutil.Says(t, run(io.Discard, t.TempDir(), []string{"disk"}, settings{}), `no store "disk"`, onPostgres)
	testutil.Says(t, run(io.Discard, t.TempDir(), stores, settings{faults: []string{"flood"}}), `no fault "flood"`, "late-commit")
	testutil.Says(t, run(io.Discard, t.TempDir(), stores, settings{faults: faultNames()}), "-pause", "must be positive")
}
