package transfers

import (
	"slices"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// books are the wallets by key.
type books map[string]wallet

// audit checks the wallets as they are stored, against what the clients were told.
func (w *world) audit() {
	for d, err := range wallets.Stuck(w.k.Context()) {
		w.t.Errorf("a delivery is stuck: %+v, %v", d, err)
	}
	turns := w.seen.turns
	w.reboot()
	all := books{}
	for _, key := range keys {
		all[key] = testutil.Must(statement.Request(w.k.Context(), key, struct{}{}))
	}
	w.k.Settle()
	if w.seen.turns != turns {
		w.t.Errorf("%d stored messages waited for a reboot or a request", w.seen.turns-turns)
	}
	w.checkTotal(all)
	w.checkOrders(all)
	w.checkDeliveries(all)
}

func (w *world) checkTotal(all books) {
	created := 0
	for _, key := range keys {
		created += all[key].Change
	}
	for _, p := range w.deposits {
		created -= p.Amount
	}
	if created != 0 {
		w.t.Errorf("money is not conserved: the total is off by %d", created)
	}
}

func (w *world) checkOrders(all books) {
	for _, o := range w.orders {
		paid := count(all[o.From].Paid, o.payment)
		switch {
		case paid > 1:
			w.t.Errorf("%s happened %d times", o.Name, paid)
		case o.answered && o.accepted != (paid == 1):
			w.t.Errorf("%s happened %d times, and its reply was %v", o.Name, paid, o.accepted)
		}
		if fees := count(all[o.From].Fees, o.Name); fees != paid {
			w.t.Errorf("%s has %d reminders counted, not %d", o.Name, fees, paid)
		}
	}
}

// checkDeliveries compares what each sender sent a wallet with what that handled, and so checks both count and order.
func (w *world) checkDeliveries(all books) {
	for _, from := range append([]string{tellerKey}, keys...) {
		paid := all[from].Paid
		if from == tellerKey {
			paid = w.deposits
		}
		for _, to := range keys {
			if sent, got := between(paid, from, to), between(all[to].Received, from, to); !slices.Equal(sent, got) {
				w.t.Errorf("%s sent %s %q, and that got %q", from, to, sent, got)
			}
		}
	}
}

func between(payments []payment, from, to string) (names []string) {
	for _, p := range payments {
		if p.From == from && p.To == to {
			names = append(names, p.Name)
		}
	}
	return names
}

func count[T comparable](items []T, wanted T) (n int) {
	for _, item := range items {
		if item == wanted {
			n++
		}
	}
	return n
}
