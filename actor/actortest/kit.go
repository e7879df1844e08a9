package actortest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// Kit is a test's runtime and its controls. Its methods are for the test function.
type Kit struct {
	seed      uint64
	quiet     bool // the log is shown only if the test fails
	scheduler testScheduler
	blocks    *blockLog
	patience  atomic.Int64           // a time.Duration
	bubble    atomic.Pointer[string] // how the stacks of this test's goroutines are marked

	// These are set before the test function starts.
	t          *testing.T
	testThread *thread
	records    storage.Backend      // the store, which outlasts each boot
	boot       atomic.Pointer[boot] // Reboot replaces it

	// The bubble's main goroutine owns these.
	failed, skipped bool

	mu            sync.Mutex
	testGoroutine int64
	horizon       time.Duration // zero for the default
	advancing     bool
	aborted       bool
	leaksExpected bool
	stuckExpected bool
	listed        map[core.Parked]bool
	blockingFails bool
	panics        expectation[error]
	deadLetters   expectation[eventbus.DeadLetter]
	rebooted      bool
	doubles       []double
	stubs         map[string]*kindStub       // by kind
	hosts         map[string][]*core.Context // by kind, other than those of stubs
	faults        faults
	trace         trace
	log           strings.Builder
}

func newKit(seed uint64, quiet bool, blocks *blockLog) *Kit {
	k := &Kit{seed: seed, quiet: quiet, blocks: blocks}
	k.scheduler.onLoop = map[*thread]*executor.Lane{}
	k.scheduler.strategy, k.scheduler.lanes = newStrategy(seed), map[*executor.Lane]*thread{}
	k.trace.asked = map[int64]string{}
	k.listed = map[core.Parked]bool{}
	k.stubs, k.hosts = map[string]*kindStub{}, map[string][]*core.Context{}
	k.patience.Store(int64(defaultPatience))
	return k
}

// Context returns the context with which the test function sends, requests and deploys. Reboot makes a new one.
func (k *Kit) Context() *vertigo.Context { return (*vertigo.Context)(k.inner().Root()) }

// Runtime returns the test's runtime. The kit closes it, unless the test has. Reboot makes a new one.
func (k *Kit) Runtime() *vertigo.Runtime { return k.boot.Load().rt }

func (k *Kit) inner() *core.Runtime { return k.boot.Load().inner }

// Deploy deploys this very value, so that the test can read its fields, and stops the test if that fails.
// Instances and Restart need more values than one: for those, use deploy.Verticle with Context.
func (k *Kit) Deploy(verticle actor.Verticle, opts ...deploy.Option) *deploy.Deployment {
	k.t.Helper()
	ctx := context.WithValue(k.Context(), instance.SingleValueKey{}, true)
	d, err := deploy.Verticle(ctx, func() actor.Verticle { return verticle }, opts...)
	if err != nil {
		k.t.Fatalf("actortest: %v", err)
	}
	return d
}

// Settle runs everything that can run without time passing. Afterwards, and until its next wait or send,
// the test function may read and write the fields of any verticle.
func (k *Kit) Settle() {
	k.t.Helper()
	k.mustBeTest("Settle and Advance")
	k.scheduler.pause(k.testThread, true)
}

func (k *Kit) mustBeTest(calls string) {
	k.t.Helper()
	if k.scheduler.caller() != k.testThread {
		k.t.Fatalf("actortest: only the test function can call %s", calls)
	}
}

// Advance lets d of virtual time pass, with all that falls due in it, and settles.
func (k *Kit) Advance(d time.Duration) {
	k.t.Helper()
	if d < 0 {
		k.t.Fatalf("actortest: time cannot advance by %v", d)
	}
	k.Settle()
	k.locked(func() { k.advancing = true })
	time.Sleep(d)
	k.Settle()
	k.locked(func() { k.advancing = false })
}

// SetArgs sets what Context.Args returns. By default there are no arguments.
func (k *Kit) SetArgs(args ...string) { k.inner().Args = slices.Clone(args) }

// SetHorizon sets how much virtual time one wait of the test function may take before the test fails.
// Sleeps, requests and Advance end by themselves, and are exempt. By default a wait may take a year,
// or one minute once it has also taken 100,000 steps, as it does beside a fast ticker.
func (k *Kit) SetHorizon(d time.Duration) {
	k.t.Helper()
	k.mustBePositive("horizon", d)
	k.locked(func() { k.horizon = d })
}

// SetPatience sets how much real time one step may take before the test fails. The default is 10 s.
func (k *Kit) SetPatience(d time.Duration) {
	k.t.Helper()
	k.mustBePositive("patience", d)
	k.patience.Store(int64(d))
}

func (k *Kit) mustBePositive(what string, d time.Duration) {
	k.t.Helper()
	if d <= 0 {
		k.t.Fatalf("actortest: the %s must be positive, not %v", what, d)
	}
}

func (k *Kit) locked(fn func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	fn()
}
