package actortest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/memnet"
	"github.com/vertigo/vertigo/internal/store/storage"
)

var errKilled = fmt.Errorf("%w: the test has rebooted: %w", eventbus.ErrGone, core.ErrClosed)

// boot is one of a test's runtimes. It reaches the kit, the store and the log only through its boot, which cuts
// all that off once it is killed.
type boot struct {
	kit     *Kit
	network *memnet.Network
	rt      *vertigo.Runtime
	inner   *core.Runtime // nil until vertigo.New returns
}

func (b *boot) killed() bool { return b.inner != nil && b.inner.Killed.Load() }

// control is the kit as one of its runtimes sees it.
type control struct {
	*testScheduler
	*boot
}

// start makes a new runtime the test's.
func (k *Kit) start(args []string) {
	b := &boot{kit: k, network: memnet.New(k.scheduler.Callback)}
	rt, err := vertigo.New(
		func(s *core.Settings) error {
			s.TestScheduler = control{&k.scheduler, b}
			return nil
		},
		actor.WithSystem(sharedSystem()), vertigo.WithoutWatchdog(), vertigo.WithArgs(args...),
		vertigo.WithStore(storage.AsStore(&bootStore{b})),
		vertigo.WithPanicHandler(b.onPanic), vertigo.WithLogger(slog.New(slog.NewTextHandler(logWriter{b}, nil))),
	)
	if err != nil {
		k.t.Fatal(err)
	}
	b.rt, b.inner = rt, (*core.Context)(rt.Context()).Runtime()
	k.boot.Store(b)
	bus := eventbus.From(k.Context())
	bus.OnDeadLetter(b.onDeadLetter)
	bus.InterceptOutbound(b.onSend)
	bus.InterceptInbound(b.onReceive)
}

// Reboot is kill -9 and a new start. The store is cut off first, and nothing drains: waiting messages and posted
// functions are lost, connections break, and no Stop or close hook runs. Deployments go; the store, the doubles, the
// injected faults and the settings stay; Context and Runtime are new. No virtual time passes.
//
// Under Run the kill comes at once. Under Explore the seed lets others take some steps first, from none to all that
// need no time, so it can land between any two tasks, before any send, and before or after any commit. To have it
// land in the middle of work, begin that work without waiting for it, as Send and RequestAsync do, and call Reboot.
// For work that a timer begins, wait until then with vertigo.Sleep, which unlike Advance does not settle. To have
// it land after the work, call Settle first.
//
// Go cannot kill a goroutine, so a task or blocking call that has begun runs to its end, cancelled. Its waits,
// sends and commits fail, as the old runtime's futures and requests do. The panics, dead letters and log of a
// killed runtime are dropped, and fail no test.
func (k *Kit) Reboot() {
	k.t.Helper()
	k.mustBeTest("Reboot")
	k.scheduler.mu.Lock()
	steps := k.scheduler.strategy.stepsBeforeReboot()
	k.scheduler.mu.Unlock()
	k.scheduler.pauseFor(k.testThread, steps)

	old := k.boot.Load()
	k.note("reboots", "", nil)
	old.kill()

	var doubles []double
	k.locked(func() {
		k.rebooted, doubles = true, slices.Clone(k.doubles)
		for _, f := range k.faults.byAddress {
			clear(f.lastDue)
		}
	})
	k.start(old.inner.Args)
	for _, d := range doubles {
		k.connect(d)
	}
}

// kill ends all of the runtime that can end with no time passing. The rest is code that ignores its cancellation,
// which the close goes on waiting for in the background.
func (b *boot) kill() {
	b.inner.Killed.Store(true)
	b.network.Break()
	for _, c := range b.inner.Contexts() {
		c.Cancel()
	}
	b.kit.Settle() // deployments that were starting roll back now, before Close looks for them
	b.kit.scheduler.Go(nil, func() {
		over, cancel := context.WithCancel(context.Background())
		cancel()
		_ = b.rt.Close(over) // it says that it was cut short
	})
	b.kit.Settle()
	for _, c := range b.inner.Contexts() { // their futures must not wait for code that ignores its cancellation
		c.EnterPhase(core.Abandon, nil)
	}
	b.kit.Settle()
}

// awaitKilled gives the goroutines of killed runtimes the time to end, since the bubble's clock stops with the test.
// What is left after that is reported as a leak.
func (k *Kit) awaitKilled() {
	var rebooted bool
	k.locked(func() { rebooted = k.rebooted })
	if !rebooted {
		return
	}
	patience := longHorizon
	if k.expectsLeaks() {
		patience = closeTimeout
	}
	limit, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = k.scheduler.running.Wait(limit)
}

type logWriter struct{ boot *boot }

func (w logWriter) Write(line []byte) (int, error) {
	if w.boot.killed() {
		return len(line), nil
	}
	k := w.boot.kit
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.log.Write(line)
}
