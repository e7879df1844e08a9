package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// lateCommitTries is how often a commit is held, at most, until one has done harm on nodes without fencing.
const lateCommitTries = 40

// lateCommit holds a turn's commit in the network, kills its node, and lets it reach the store after another node
// has written to the key twice. Nothing but the fence keeps it from undoing that, which the last reads would show.
//
// The commit can be harmless by chance: a server drops a batch that has stayed open for long, and another write of the
// same commit may have a condition that no longer holds. So without fencing it is repeated until the store shows harm.
func (t *trial) lateCommit(slot int) error {
	for range lateCommitTries {
		key, acknowledged, err := t.overtakeCommit(slot)
		if err != nil || !t.unfenced {
			return err
		}
		var stored control.Counter
		err = eventually("the store gives "+key, func() (err error) {
			stored, err = t.site.storedCounter(key)
			return err
		})
		if err != nil {
			return err
		}
		t.say("%s was acknowledged at %d, and the store has %d", key, acknowledged, stored.Value)
		if stored.Value < acknowledged {
			return nil
		}
	}
	return fmt.Errorf("none of %d late commits has undone a write, though there is no fence", lateCommitTries)
}

// overtakeCommit returns the key, and the value that its last write was answered with.
func (t *trial) overtakeCommit(slot int) (key string, acknowledged int64, _ error) {
	n := t.site.node(slot)
	key, err := t.holdCommit(n)
	if err != nil {
		return "", 0, err
	}
	time.Sleep(200 * time.Millisecond) // for the rest of the commit to leave the node
	t.site.killNode(slot)
	for range 2 {
		a, err := t.clients.insist(t.neighbour(slot), control.Call{Action: control.Add, Key: key, Once: true})
		if err != nil {
			return "", 0, err
		}
		acknowledged = a.Value
	}
	n.toStore.Mend()
	return key, acknowledged, t.site.startNodes(slot)
}

// holdCommit cuts a node's link to the store as the first commit of a new key enters it.
func (t *trial) holdCommit(n *node) (key string, _ error) {
	err := eventually("a commit is held", func() (err error) {
		if key, err = t.keyOf(n); err != nil {
			return err
		}
		call := control.Call{Action: control.Add, Key: key, Mark: "the late commit of " + key, Timeout: callLimit}
		held := n.toStore.CutAt(call.Mark)
		answered := make(chan struct{})
		t.clients.running.Go(func() {
			defer close(answered)
			t.clients.do(n, call)
		})
		select {
		case <-held:
			return nil
		case <-answered:
			n.toStore.Mend()
			return errors.New("it was not seen on its way")
		}
	})
	return key, err
}
