package transfers

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const tellerKey = "teller" // who sends deposits, from outside any turn

// keys are in shards that are far apart, and so have different instances.
var keys = []string{"ada", "alan", "donald", bankKey}

// order is a transfer and what its client knows of it.
type order struct {
	payment
	triedOnce bool // its client never retries, so without an answer it may or may not have happened
	impatient bool // its client repeats it before the first has an answer
	replies   []*future.Future[bool]
	tries     int
	answered  bool
	accepted  bool
}

// world is the branches, their clients and the faults between them. The test function and the teller's task use it
// in turn, since the kit runs one of them at a time.
type world struct {
	t   *testing.T
	k   *actortest.Kit
	bug bug

	branches    *deploy.Deployment
	options     []deploy.Option
	instances   int
	crashChance float64
	strikes     int
	seen        observations

	orders    []*order
	deposits  []payment
	deposited int // how many of those are acknowledged
	teller    *future.Future[struct{}]
}

func newWorld(t *testing.T, k *actortest.Kit, planted bug, options []deploy.Option) *world {
	w := &world{t: t, k: k, bug: planted, options: options, instances: 2}
	w.deploy()
	return w
}

func (w *world) newBranch() *branch { return &branch{bug: w.bug, seen: &w.seen} }

// retry is for what a fault may fail, and the same fault will not fail for ever.
func (w *world) retry(what string, try func() error) {
	w.t.Helper()
	var err error
	for range 50 {
		if err = try(); err == nil {
			return
		}
	}
	w.t.Fatalf("%s keeps failing: %v", what, err)
}

func (w *world) deploy() {
	w.retry("the deploy", func() (err error) {
		options := append([]deploy.Option{deploy.Instances(w.instances), deploy.Supervise(actor.Restart(1000, time.Second))}, w.options...)
		w.branches, err = deploy.Verticle(w.k.Context(), w.newBranch, options...)
		return err
	})
	w.mayCrash(w.crashChance)
}

func (w *world) mayCrash(chance float64) {
	w.crashChance = chance
	w.k.MayCrash(w.branches, chance)
}

// resize changes which instance has which keys.
func (w *world) resize() { w.instances = w.instances%3 + 1 }

func (w *world) crash() { w.k.Crash(w.branches) }

func (w *world) replace() {
	w.resize()
	w.retry("the replacement", func() error {
		return deploy.Replace(w.k.Context(), w.branches, w.newBranch, deploy.Instances(w.instances))
	})
}

func (w *world) reboot() {
	w.k.Reboot()
	w.resize()
	w.deploy()
}

// rebootTwice kills the runtime again while it recovers.
func (w *world) rebootTwice() {
	w.reboot()
	w.reboot()
}

// rebootInAReplace kills it while keys move.
func (w *world) rebootInAReplace() {
	ctx, d := w.k.Context(), w.branches
	w.resize()
	instances := deploy.Instances(w.instances)
	ctx.Spawn(func(context.Context) error {
		_ = deploy.Replace(ctx, d, w.newBranch, instances) // it may be cut short, and the branches go in any case
		return nil
	})
	w.reboot()
}

// everything is each fault in turn.
func (w *world) everything() {
	faults := []func(){w.reboot, w.replace, w.crash}
	faults[w.strikes%len(faults)]()
	w.strikes++
}

// run has fault strike three times amid transfers and deposits, and then amid the reminders of the first of them.
func (w *world) run(fault func(*world)) {
	firstFees := time.Now().Add(feeDelay)
	for round := range 3 {
		w.order(round)
		w.begin()
		fault(w)
		_ = w.collect() // what has failed is tried again
	}
	testutil.OK(w.t, vertigo.Sleep(w.k.Context(), time.Until(firstFees)))
	w.begin()
	fault(w)
	_ = w.collect() // what has failed is tried again

	w.retry("a client", func() error {
		w.begin()
		return w.collect()
	})
	w.k.MayFailCommits(0)
	w.mayCrash(0)
	w.k.Advance(5 * time.Minute) // past the longest back-off, for a reminder and then for its send
}

// order adds a round's work. Wallets pay each other both ways, one pays another twice, and the large amount is
// there only if earlier credits have come.
func (w *world) order(round int) {
	a, b, c := keys[round%3], keys[(round+1)%3], keys[(round+2)%3]
	for i, p := range []payment{
		{From: a, To: b, Amount: checkedAmount}, {From: b, To: a, Amount: 7}, {From: a, To: b, Amount: 5},
		{From: c, To: bankKey, Amount: 3}, {From: b, To: c, Amount: 110}, {From: c, To: c, Amount: 2},
	} {
		p.Name = fmt.Sprintf("transfer %d.%d", round, i)
		w.orders = append(w.orders, &order{payment: p, triedOnce: i == 1, impatient: i == 2 && w.bug == noBug})
	}
	for i := range 2 {
		w.deposits = append(w.deposits, payment{fmt.Sprintf("deposit %d.%d", round, i), tellerKey, keys[0], 4})
	}
}

func (w *world) idUnless(planted bug, p payment) []eventbus.SendOption {
	if w.bug == planted {
		return nil
	}
	return []eventbus.SendOption{entity.ID(p.Name)}
}

// begin sets going all that has no answer yet, and waits for none of it.
func (w *world) begin() {
	ctx := w.k.Context()
	done := future.NewPromise[struct{}](ctx)
	w.teller = done.Future()
	ctx.Spawn(func(context.Context) error {
		for ; w.deposited < len(w.deposits); w.deposited++ {
			p := w.deposits[w.deposited]
			if err := credit.Send(ctx, p.To, p, w.idUnless(depositWithoutID, p)...); err != nil {
				done.Fail(err)
				return nil
			}
		}
		done.Complete(struct{}{})
		return nil
	})
	for _, o := range w.orders {
		if !o.answered && (o.tries == 0 || !o.triedOnce) {
			o.tries++
			ask := func() {
				o.replies = append(o.replies, transfer.RequestAsync(ctx, o.From, o.payment, w.idUnless(retryWithoutID, o.payment)...))
			}
			ask()
			if o.impatient {
				ask()
			}
		}
	}
}

// collect waits for what begin set going, and returns its failures.
func (w *world) collect() error {
	_, failures := w.teller.Await(w.k.Context())
	for _, o := range w.orders {
		for _, reply := range o.replies {
			switch accepted, err := reply.Await(w.k.Context()); {
			case err != nil:
				failures = errors.Join(failures, err)
			case o.answered && accepted != o.accepted:
				w.t.Errorf("%s was both accepted and refused", o.Name)
			default:
				o.answered, o.accepted = true, accepted
			}
		}
		o.replies = nil
	}
	return failures
}
