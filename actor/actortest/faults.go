package actortest

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/named"
)

// ErrCrashed is the failure that Crash and MayCrash inject. It does not fail the test.
var ErrCrashed = errors.New("actortest: crashed on purpose")

// Destination is an [eventbus.Address], an [eventbus.Topic], an entity's Method, or a Kind for all its methods.
// Of an entity's calls only requests are affected, since sends and reminders are stored.
type Destination interface {
	Name() string
}

// destination is an address of the bus if it has no kind. Otherwise the name is a method's, or empty for all.
type destination struct{ kind, name string }

// faults are what the test has asked to go wrong. The seed decides when they do.
type faults struct {
	random    *rand.Rand
	byAddress map[destination]*addressFaults
	held      []heldRequest      // oldest first
	crashes   map[string]float64 // the chance, by deployment id
	commits   float64            // the chance that a commit fails
	closing   bool               // the test function is over, so messages wait only to keep their order
}

type addressFaults struct {
	dropChance float64
	hasChance  bool // even one of zero, which exempts a method from its kind's
	maxDelay   time.Duration
	lastDue    map[*vertigo.Context]time.Time
}

func (k *Kit) faultsOf(to Destination) *addressFaults {
	k.enableFaults()
	key := destination{name: to.Name()}
	if target, ok := named.Of(to); ok {
		key = destination{target.Kind, target.Method}
	}
	if k.faults.byAddress[key] == nil {
		k.faults.byAddress[key] = &addressFaults{lastDue: map[*vertigo.Context]time.Time{}}
	}
	return k.faults.byAddress[key]
}

func (k *Kit) enableFaults() {
	if k.faults.random == nil {
		k.faults = faults{random: newRandom(k.seed, 1), byAddress: map[destination]*addressFaults{}, crashes: map[string]float64{}}
	}
}

func (k *Kit) mustBeChance(chance float64) {
	k.t.Helper()
	if !(chance >= 0 && chance <= 1) {
		k.t.Fatalf("actortest: a chance must be from 0 to 1, not %v", chance)
	}
}

// MayDrop loses each message to a destination with that chance, as a network would: its sender is not told,
// and a request times out.
func (k *Kit) MayDrop(to Destination, chance float64) {
	k.t.Helper()
	k.mustBeChance(chance)
	k.locked(func() {
		f := k.faultsOf(to)
		f.dropChance = chance
		f.hasChance = true
	})
}

// MayDelay holds each message to a destination back for up to that long. They keep their order, as do one sender's
// requests to one entity.
func (k *Kit) MayDelay(to Destination, upTo time.Duration) {
	k.t.Helper()
	k.mustBePositive("delay", upTo)
	k.locked(func() { k.faultsOf(to).maxDelay = upTo })
}

// endDelays returns when the last delayed message is due, so that the close does not take it for stuck.
func (k *Kit) endDelays() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faults.closing = true
	last := time.Now()
	for _, f := range k.faults.byAddress {
		for _, due := range f.lastDue {
			if due.After(last) {
				last = due
			}
		}
	}
	return last
}

// MayCrash fails an instance of d with ErrCrashed, with that chance, each time that a message's handler
// or an entity's turn first returns or waits. The deployment's supervision policy then applies. After a Reboot, call it again
// for the new deployment.
func (k *Kit) MayCrash(d *deploy.Deployment, chance float64) {
	k.t.Helper()
	k.mustBeChance(chance)
	k.locked(func() {
		k.enableFaults()
		k.faults.crashes[d.ID()] = chance
	})
}

// Crash fails every instance of d with ErrCrashed, ahead of its waiting messages, and settles.
// A restart then needs its back-off to pass.
func (k *Kit) Crash(d *deploy.Deployment) {
	k.t.Helper()
	for _, c := range k.inner().Contexts() {
		if c.Group().ID == d.ID() {
			k.crash(c)
		}
	}
	k.Settle()
}

func (k *Kit) crash(c *core.Context) {
	c.Control(func() {
		if !c.Runtime().Killed.Load() {
			k.note("is crashed", "", nil)
			c.Fail(ErrCrashed, nil)
		}
	})
}

func (b *boot) onSend(_ context.Context, d *eventbus.Delivery) error {
	return b.sending([...]string{"sends", "publishes", "requests", "replies"}[d.Way()], d.Address(), d.Body())
}

func (b *boot) EntityCall(how, address string, body any) error { return b.sending(how, address, body) }

// sending is where one sender can be overtaken between two of its messages.
func (b *boot) sending(how, address string, body any) error {
	// Multi-threaded tasks hold locks, and a goroutine that waits for one would stop the bubble.
	if c := vertigo.Current(); c == nil || c.Kind() != vertigo.MultiThreadedWorker {
		b.kit.scheduler.Yield()
	}
	if b.killed() {
		return errKilled
	}
	b.kit.note(how, address, body)
	return nil
}

func (b *boot) EntityTurn(address string, body any) error {
	if b.killed() {
		return errKilled
	}
	k, host := b.kit, vertigo.Current()
	k.note("takes a turn", address, body)
	if _, crashes, _ := k.drawFaults(host, ""); crashes {
		k.crash((*core.Context)(host))
	}
	return nil
}

func (b *boot) onReceive(_ context.Context, d *eventbus.Delivery) error {
	if b.killed() {
		return errKilled
	} else if d.Way() == eventbus.Replied {
		return nil
	}
	k, c := b.kit, vertigo.Current()
	drops, crashes, delay := k.drawFaults(c, d.Address())
	if drops {
		k.note("never gets", d.Address(), d.Body())
		return core.ErrDropped
	}
	if delay >= 0 {
		if err := vertigo.Sleep(c, delay); err != nil || b.killed() {
			return core.ErrDropped // it was on its way when the instance ended
		}
	}
	k.note("handles", d.Address(), d.Body())
	if crashes {
		k.crash((*core.Context)(c))
	}
	return nil
}

// drawDelay draws in eighths, so that a delayed message often falls due together with a timeout.
func (f *faults) drawDelay(upTo time.Duration) time.Duration {
	return upTo / 8 * time.Duration(f.random.IntN(9))
}

// drawFaults returns a negative delay for none.
func (k *Kit) drawFaults(c *vertigo.Context, address string) (drops, crashes bool, delay time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	random := k.faults.random
	if chance, ok := k.faults.crashes[c.DeploymentID()]; ok {
		crashes = random.Float64() < chance
	}
	f := k.faults.byAddress[destination{name: address}]
	if f == nil {
		return false, crashes, -1
	}
	if drops = random.Float64() < f.dropChance; drops || f.maxDelay == 0 {
		return drops, crashes, -1
	}
	if !k.faults.closing {
		delay = k.faults.drawDelay(f.maxDelay)
	}
	delay = max(delay, time.Until(f.lastDue[c]))
	f.lastDue[c] = time.Now().Add(delay)
	return false, crashes, delay
}
