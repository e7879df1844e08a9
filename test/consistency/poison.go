package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/test/consistency/chores"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// maxDeaths is the one that comes unannounced, and the three after which the runtime parks a delivery.
const maxDeaths = 4

// poison sends a hot key a message that kills whichever node runs it, and replaces the dead until that is parked.
// The audit checks that nothing else was parked with it.
func (t *trial) poison(slot int) error {
	t.poisons++
	first := t.site.node(slot)
	order := control.Call{Action: control.Order, Order: chores.FatalOrder(), Once: true, Timeout: callLimit}
	t.clients.running.Go(func() { t.clients.do(first, order) })
	deaths := 0
	parked := false
	for end := time.Now().Add(waitLimit); ; time.Sleep(50 * time.Millisecond) {
		// The dead are counted once more after the message is seen parked, since no death can follow that.
		died, err := t.replacePoisoned()
		deaths += died
		switch {
		case err != nil:
			return err
		case deaths > maxDeaths:
			return fmt.Errorf("one message has killed %d nodes, and should have been parked after %d", deaths, maxDeaths)
		case parked && deaths == 0:
			return errors.New("the message was parked before it had run")
		case parked:
			t.say("parked after %d deaths", deaths)
			return t.site.awaitNodes()
		case time.Now().After(end):
			return fmt.Errorf("the message has killed %d nodes, and is not parked after %v", deaths, waitLimit)
		}
		a := t.clients.do(t.site.node(slot), control.Call{Action: control.ReadBooks, Timeout: 5 * time.Second})
		parked = a.Outcome == control.Done && a.Books.Parked[chores.Fatal] >= t.poisons
	}
}

// replacePoisoned does not wait for the new nodes, which may die before they are ready.
func (t *trial) replacePoisoned() (died int, _ error) {
	for slot := range usualNodes {
		n := t.site.node(slot)
		select {
		case <-n.Exited():
		default:
			continue
		}
		if n.ExitCode() != chores.FatalStatus {
			return died, fmt.Errorf("%s exited with status %d: see its log", n.name, n.ExitCode())
		}
		died++
		n.kill()
		replacement, err := t.site.launchNode(slot)
		if err != nil {
			return died, err
		}
		t.site.nodes[slot].Store(replacement)
	}
	return died, nil
}
