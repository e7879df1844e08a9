package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// Wallets compares the wallets with what the history's transfers, notes and reminders make of them, if each counts
// once. Each must have been tried until it was done.
func Wallets(history []Op, wallets map[string]control.Wallet) error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	wanted := map[string]*control.Wallet{}
	wallet := func(key string) *control.Wallet {
		if wanted[key] == nil {
			wanted[key] = &control.Wallet{Sent: map[string]int64{}, Received: map[string]int64{}}
		}
		return wanted[key]
	}
	for _, op := range history {
		switch c := op.Call; c.Action {
		case control.Transfer:
			from, to := wallet(c.Key), wallet(c.To)
			from.Balance -= c.N
			to.Balance += c.N
			from.Sent[c.To]++
			to.Received[c.Key]++
		case control.Note:
			wallet(c.Key).Notes.Add(c.ID)
		case control.Remind:
			wallet(c.Key).Reminders.Add(c.ID)
		default:
			continue
		}
		if op.Answer.Outcome != control.Done {
			fault("call %d was never done: %s", op.Call.ID, op.Answer.Error)
		}
	}
	var total int64
	for key, got := range wallets {
		total += got.Balance
		wallet(key)
	}
	if total != 0 {
		fault("money is not conserved: the balances add up to %d", total)
	}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		got, want := wallets[key], wanted[key]
		if got.Balance != want.Balance || !maps.Equal(got.Sent, want.Sent) || !maps.Equal(got.Received, want.Received) {
			fault("transfers did not count once: %s has %d, sent %v and received %v, for %d, %v and %v",
				key, got.Balance, got.Sent, got.Received, want.Balance, want.Sent, want.Received)
		}
		if got.OutOfOrder > 0 {
			fault("%d transfers reached %s out of order", got.OutOfOrder, key)
		}
		if got.Notes != want.Notes {
			fault("sends did not count once: %s has %+v for %+v", key, got.Notes, want.Notes)
		}
		if got.Reminders != want.Reminders {
			fault("reminders did not count once: %s has %+v for %+v", key, got.Reminders, want.Reminders)
		}
		if got.Early > 0 {
			fault("%d reminders of %s came early", got.Early, key)
		}
	}
	return errors.Join(faults...)
}
