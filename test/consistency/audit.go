package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/chores"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// audit has new nodes read everything back, so that all that they say is from the store.
func (t *trial) audit() error {
	if !t.unfenced {
		if err := errors.Join(t.awaitWatchers(), t.awaitAddedLoops()); err != nil {
			return err
		}
	}
	if err := t.readBack(); err != nil {
		return err
	}
	if t.unfenced {
		return nil // the reads show the harm, and sums that a late commit has spoilt would be awaited in vain
	}
	n := t.site.node(0)
	// They must stay right, or a send or reminder that is about to count again would pass.
	if _, err := t.auditSums(n, eventually); err != nil {
		return err
	}
	if err := t.awaitRuns(n); err != nil {
		return err
	}
	time.Sleep(time.Second)
	stuck, err := t.clients.insist(n, control.Call{Action: control.ListStuck})
	if err != nil {
		return err
	}
	if stuck.Value > 0 {
		return fmt.Errorf("%d sends or reminders are stuck", stuck.Value)
	}
	books, err := t.auditSums(n, atOnce)
	t.say("the chores that are done are %v, and those that are parked %v", books.Done, books.Parked)
	return errors.Join(err, t.checkRuns(n), t.auditItems(n), t.auditRequests(), t.auditBlockingTurns())
}

// readBack closes the nodes, and has new ones read each key that Linearizable judges.
func (t *trial) readBack() error {
	t.say("reading back through new nodes")
	for slot := range usualNodes {
		if err := t.site.stopNode(slot); err != nil {
			return err
		}
	}
	if err := t.checkFootprints(); err != nil {
		return err
	}
	t.site.rolledBack = false
	if err := t.site.startNodes(0, 1); err != nil {
		return err
	}
	for _, call := range t.clients.history.lastReads() {
		if _, err := t.clients.insist(t.site.node(0), call); err != nil {
			return err
		}
	}
	return nil
}

// patience is eventually, or atOnce.
type patience func(what string, try func() error) error

func atOnce(_ string, try func() error) error { return try() }

// auditSums checks the wallets and the chores, and returns the books of the chores.
func (t *trial) auditSums(n *node, await patience) (books chores.Books, _ error) {
	payments, paymentsErr := t.clients.history.read(walletCalls)
	orders, ordersErr := t.clients.history.read(choreCalls)
	if err := errors.Join(paymentsErr, ordersErr); err != nil {
		return books, err
	}
	err := await("the wallets and chores are right", func() error {
		a, err := t.clients.insist(n, control.Call{Action: control.ReadBooks})
		if err != nil {
			return err
		}
		books = *a.Books
		return errors.Join(t.checkWallets(n, payments), check.Chores(orders, books))
	})
	return books, err
}

func (t *trial) checkWallets(n *node, history []check.Op) error {
	wallets := map[string]control.Wallet{}
	for i := range walletCount {
		a, err := t.clients.insist(n, control.Call{Action: control.Statement, Key: walletKey(i)})
		if err != nil {
			return err
		}
		wallets[walletKey(i)] = *a.Wallet
	}
	return check.Wallets(history, wallets)
}
