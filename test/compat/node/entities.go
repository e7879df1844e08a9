//go:build !firstrelease

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/test/compat/control"
)

type tally struct{ Total int }

// order has a map and a nested struct, so that a repeated ID is compared by more than a scalar.
type order struct {
	Amount int
	// Step is what the turn does besides adding Amount, and Target is the kind that it sends to.
	Step, Target string
	Labels       map[string]int
	Origin       struct{ City string }
}

type receipt struct {
	Node  string
	Total int
}

// sentinels are the errors that a turn can be asked to return, which must keep their identity between versions.
var sentinels = map[string]error{
	"ErrCycle": entity.ErrCycle, "ErrSchema": entity.ErrSchema, "ErrNoStore": entity.ErrNoStore,
	"ErrNotCommitted": entity.ErrNotCommitted, "ErrIDReused": entity.ErrIDReused, "ErrInvalid": entity.ErrInvalid,
	"shareddata.ErrOutcomeUnknown": shareddata.ErrOutcomeUnknown, "shareddata.ErrSchema": shareddata.ErrSchema,
	"shareddata.ErrReentrant": shareddata.ErrReentrant, "shareddata.ErrBusy": shareddata.ErrBusy,
}

// kindOf returns a kind that is volatile if its name begins with that word.
func kindOf(name string) entity.Kind[tally] {
	if strings.HasPrefix(name, "volatile") {
		return entity.NewVolatileKind[tally](name)
	}
	return entity.NewKind[tally](name)
}

func add(kind string) entity.Method[tally, order, receipt] {
	return entity.NewMethod[order, receipt](kindOf(kind), "add")
}

func (n *node) addEntityActions(actions map[string]action) {
	actions["host"] = n.host
	actions["ask"] = n.ask
	actions["tell"] = n.tell
}

// host serves a kind. With the text "failing", every turn fails.
func (n *node) host(c control.Command) (string, error) {
	handler := add(c.Name).Handle(func(t *entity.Turn[tally], o order) (receipt, error) {
		if c.Text == "failing" {
			n.report(control.Event{Kind: control.Tried, Name: c.Name, Key: t.Key, Text: t.ID()})
			return receipt{}, errors.New("this host fails")
		}
		return n.turn(c.Name, t, o)
	})
	_, err := deploy.Func(n.ctx, func(ctx *vertigo.Context) error { return kindOf(c.Name).Host(ctx, handler) })
	return "", err
}

func (n *node) turn(kind string, t *entity.Turn[tally], o order) (receipt, error) {
	if err := takeStep(kind, t, o); err != nil {
		return receipt{}, err
	}
	t.State.Total += o.Amount
	event := control.Event{Kind: control.Turned, Name: kind, Key: t.Key, Text: t.ID(), From: t.Header("from"), Number: t.State.Total}
	t.AfterCommit(func(context.Context) { n.report(event) })
	return receipt{n.name, t.State.Total}, nil
}

func takeStep(kind string, t *entity.Turn[tally], o order) error {
	switch o.Step {
	case "":
		return nil
	case "send":
		return add(o.Target).Send(t, t.Key, order{Amount: o.Amount})
	case "remind":
		return add(kind).Remind(t, "soon", time.Now(), order{Amount: o.Amount})
	case "remind later":
		return add(kind).Remind(t, "later", time.Now().Add(control.Later), order{Amount: o.Amount})
	case "failure":
		return &eventbus.Failure{Code: 42, Message: "out of stock"}
	case "error":
		return errors.New("the disk is on fire")
	}
	return fmt.Errorf("as asked: %w", sentinels[o.Step])
}

func (n *node) callOf(c control.Command) (order, []eventbus.SendOption) {
	o := order{Amount: c.Count, Step: c.Text, Target: c.Target, Labels: map[string]int{"b": 2, "a": 1, "<": 0}}
	o.Origin.City = "Zürich"
	opts := []eventbus.SendOption{n.signature()}
	if c.CallID != "" {
		opts = append(opts, entity.ID(c.CallID))
	}
	return o, opts
}

func (n *node) ask(c control.Command) (string, error) {
	body, opts := n.callOf(c)
	reply, err := add(c.Name).Request(n.ctx, c.Key, body, opts...)
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			return name, nil
		}
	}
	return fmt.Sprint(reply.Total, " on ", reply.Node), err
}

func (n *node) tell(c control.Command) (string, error) {
	body, opts := n.callOf(c)
	return "", add(c.Name).Send(n.ctx, c.Key, body, opts...)
}
