package crash

import (
	"flag"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	kills = flag.Int("kills", 8, "how many times to kill the program under load")
	seed  = flag.Uint64("seed", 1, "decides the times of the kills, and the bids")
)

func TestKillsLoseNothingAndRepeatNothing(t *testing.T) {
	t.Logf("-seed %d", *seed)
	dir, random := t.TempDir(), rand.New(rand.NewPCG(*seed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }

	p := serve(t, dir)
	l := &load{client: newClient(t, p.address(t))}
	stop := l.start(*seed, bidders)
	var slowest time.Duration
	early := 0
	for range *kills {
		time.Sleep(upTo(600 * time.Millisecond))
		p.kill(t)
		if random.IntN(4) == 0 { // and again, as it starts
			p = serve(t, dir)
			time.Sleep(upTo(30 * time.Millisecond))
			p.kill(t)
			early++
		}
		began := time.Now()
		p = serve(t, dir)
		l.moveTo(p.address(t))
		slowest = max(slowest, time.Since(began))
	}
	stop()

	// The last process finishes, from the store alone, what the others left.
	p.kill(t)
	p = serve(t, dir)
	l.moveTo(p.address(t))
	awaitRest(t, l.client, 0)
	testutil.Are(t, listLots(l.client))

	payments, repeated := checkPayments(t, l, checkLots(t, l))
	p.kill(t)
	if payments == 0 {
		t.Error("nothing was sold, so little was tested")
	}
	t.Logf("%d kills under load and %d at a start; the slowest start took %v", *kills, early, slowest.Round(time.Millisecond))
	t.Logf("%d bids accepted and %d refused, on %d lots; %d calls were repeated", l.accepted, l.refused, len(l.lots), l.repeats.Load())
	t.Logf("%d payments, of which %d were asked for more than once", payments, repeated)
}

// awaitRest waits for the last deadlines and the sends that follow them. Another process gives no signal of that.
func awaitRest(t *testing.T, c *client, stillOpen int) {
	for end := time.Now().Add(testutil.Patience); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if b := get[books](c, "/audit"); b.Balanced && b.OpenLots == stillOpen {
			return
		}
	}
	t.Errorf("the books never balanced: %v", get[map[string]any](c, "/audit"))
}

// checkLots checks the bids and the wallets, and returns the payments that are due, by lot.
func checkLots(t *testing.T, l *load) map[string]payment {
	due, spent := map[string]payment{}, map[string]int64{}
	for name, want := range l.lots {
		found, got := get[lot](l.client, "/lots/"+name), map[int]bid{}
		for i, b := range found.Bids {
			got[i+1] = b
		}
		if !maps.Equal(got, want) || !found.Closed {
			t.Errorf("%s is %+v, want it closed with the bids %v", name, found, want)
		}
		if winner, sold := want[len(want)]; sold {
			spent[winner.Bidder] += winner.Amount
			due[name] = payment{Lot: name, To: "seller-of-" + name, Amount: winner.Amount, Reference: found.Payment}
			checkSeller(t, l.client, found, winner.Amount)
		}
	}
	for name, deposited := range l.deposited {
		w := get[wallet](l.client, "/wallets/"+name)
		if w.Deposited != deposited || w.Available != deposited-spent[name] || w.Available < 0 || len(w.Holds) > 0 {
			t.Errorf("%s has %+v, want %d deposited, %d spent and no hold", name, w, deposited, spent[name])
		}
	}
	return due
}

// checkSeller wants the price in the seller's wallet, unless the released auction paid it out of the house.
func checkSeller(t *testing.T, c *client, sold lot, price int64) {
	if !sold.Credited {
		price = 0
	}
	if w := get[wallet](c, "/wallets/"+sold.Seller); w.Earned != price || w.Available != price {
		t.Errorf("the seller of %+v has %+v, want %d", sold, w, price)
	}
}

func checkPayments(t *testing.T, l *load, due map[string]payment) (made, repeated int) {
	for _, p := range get[[]payment](l.client, "/payments") {
		made++
		if p.Calls > 1 {
			repeated++
		}
		p.Calls = 0
		if p != due[p.Lot] {
			t.Errorf("the provider paid %+v, when %+v was due", p, due[p.Lot])
		}
		delete(due, p.Lot)
	}
	if len(due) > 0 {
		t.Errorf("never paid: %v", due)
	}
	return made, repeated
}

func TestTheLoadGeneratorReportsAndVerifies(t *testing.T) {
	generator := run(t, "-load", "200ms", "-listen", serve(t, t.TempDir()).address(t))
	if err := generator.Stop(testutil.Patience); err != nil {
		t.Fatalf("%v:\n%s", err, generator.said())
	}
	testutil.Has(t, generator.said(), "a second", "the money adds up")
}
