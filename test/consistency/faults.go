package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// pastTakeOver is longer than the 5 s of silence after which a node loses its keys.
const pastTakeOver = 6 * time.Second

// A fault is done to the node in a slot, or to all, and has been mended when inflict returns.
type fault struct {
	name    string
	inflict func(t *trial, slot int) error
}

var faults = []fault{
	{"kill", (*trial).kill},
	{"freeze", (*trial).freeze},
	{"cut-store", (*trial).cutStore},
	{"cut-nats", (*trial).cutNATS},
	{"reset", (*trial).reset},
	{"late-commit", (*trial).lateCommit},
	{"leader", (*trial).killLeader},
	{"join", (*trial).join},
	{"rolling", func(t *trial, _ int) error { return t.site.restartInTurn() }},
	{"kill-all", (*trial).killAll},
	{"kill-with-leader", (*trial).killWithLeader},
	{"poison", (*trial).poison},
}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func chooseFaults(names []string) (chosen []fault, _ error) {
	for _, name := range names {
		i := slices.Index(faultNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q: choose from %s", name, strings.Join(faultNames(), ", "))
		}
		if name != "freeze" || child.CanFreeze() {
			chosen = append(chosen, faults[i])
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no fault was chosen that this system allows")
	}
	return chosen, nil
}

func (t *trial) neighbour(slot int) *node { return t.site.node((slot + 1) % usualNodes) }

// keyOf returns a counter that no workload uses, and that a node has.
func (t *trial) keyOf(n *node) (key string, _ error) {
	err := eventually(n.name+" has a key", func() error {
		t.spareKeys++
		key = fmt.Sprint("spare-", t.spareKeys)
		if a := t.clients.do(n, control.Call{Action: control.Read, Key: key, Timeout: callLimit}); a.Node != n.name {
			return errors.New(cmp.Or(a.Error, "another has "+key))
		}
		return nil
	})
	return key, err
}

// takenOver does harm to a node, and waits until another has written to a key that it had.
func (t *trial) takenOver(slot int, harm func(*node) error) (key string, err error) {
	n := t.site.node(slot)
	if key, err = t.keyOf(n); err != nil {
		return "", err
	}
	if _, err = t.clients.insist(n, control.Call{Action: control.Add, Key: key, Once: true}); err != nil {
		return "", err
	}
	if err = harm(n); err == nil {
		_, err = t.clients.insist(t.neighbour(slot), control.Call{Action: control.Add, Key: key, Once: true})
	}
	return key, err
}

func (t *trial) kill(slot int) error {
	if _, err := t.takenOver(slot, func(*node) error { t.site.killNode(slot); return nil }); err != nil {
		return err
	}
	return t.site.startNodes(slot)
}

// silence lets a node come back only once it has been taken over, with calls waiting that it may think are its own.
func (t *trial) silence(slot int, begin, end func(*node) error) error {
	n, began := t.site.node(slot), time.Now()
	key, err := t.takenOver(slot, begin)
	if err != nil {
		return err
	}
	time.Sleep(pastTakeOver - time.Since(began))
	for _, action := range []control.Action{control.Get, control.Read, control.Add} {
		t.clients.running.Go(func() { t.clients.do(n, control.Call{Action: action, Key: key, Timeout: callLimit}) })
	}
	t.clients.burst(n, t.random)
	time.Sleep(50 * time.Millisecond)
	return end(n)
}

func (t *trial) freeze(slot int) error { return t.silence(slot, (*node).Freeze, (*node).Resume) }

func (t *trial) cutStore(slot int) error {
	return t.silence(slot, func(n *node) error { n.toStore.Cut(); return nil }, func(n *node) error { n.toStore.Mend(); return nil })
}

// cutNATS waits for no take-over, since a node that still reaches PostgreSQL may keep its keys.
func (t *trial) cutNATS(slot int) error {
	n := t.site.node(slot)
	n.toNATS.Cut()
	time.Sleep(pastTakeOver)
	t.clients.burst(n, t.random)
	if t.random.IntN(2) == 0 {
		n.toNATS.Reset()
	}
	n.toNATS.Mend()
	return nil
}

// reset breaks connections with bytes on their way, so that commits and calls lose their answers.
func (t *trial) reset(int) error {
	for range 6 {
		n := t.site.node(t.random.IntN(usualNodes))
		l := pick(t.random, n.toNATS, n.toStore)
		l.Cut()
		time.Sleep(time.Duration(t.random.IntN(50)) * time.Millisecond)
		l.Reset()
		l.Mend()
		time.Sleep(time.Duration(t.random.IntN(300)) * time.Millisecond)
	}
	return nil
}

// killLeader has JetStream go on without the server. PostgreSQL has no other, and is down for a moment.
func (t *trial) killLeader(int) error {
	return t.withoutLeader(func() {})
}

func (t *trial) withoutLeader(meanwhile func()) error {
	restart, err := t.site.crashLeader()
	if err != nil {
		return err
	}
	meanwhile()
	if t.site.postgres != nil {
		time.Sleep(time.Second)
	} else if err := t.clients.awaitProgress(); err != nil {
		return err
	}
	return restart()
}

func (t *trial) killWithLeader(slot int) error {
	if err := t.withoutLeader(func() { t.site.killNode(slot) }); err != nil {
		return err
	}
	return t.site.startNodes(slot)
}

func (t *trial) killAll(int) error {
	for slot := range usualNodes {
		t.site.killNode(slot)
	}
	return t.site.startNodes(0, 1, 2)
}

// join adds a node, which leaves again once it has keys and has worked.
func (t *trial) join(int) error {
	if err := t.site.startNodes(usualNodes); err != nil {
		return err
	}
	if _, err := t.keyOf(t.site.node(usualNodes)); err != nil {
		return err
	}
	return errors.Join(t.clients.awaitProgress(), t.site.stopNode(usualNodes))
}
