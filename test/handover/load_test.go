package handover

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
)

const (
	keyCount = 12
	// longestCall bounds a call while nodes only join and leave.
	longestCall = 250 * time.Millisecond
)

// A key's state is the number of its last turn in the history, which is also each turn's reply.
var (
	chains = entity.NewKind[int]("chain")
	extend = entity.NewMethod[order, int](chains, "extend")
	last   = entity.NewMethod[struct{}, int](chains, "last")
	whose  = entity.NewMethod[struct{}, string](chains, "whose")
)

// order is the body of a turn, and says what else that is to do.
type order struct {
	Name   string        // no other has it
	Sender string        `json:",omitempty"` // whose orders to one key must take effect by Rank
	Rank   int           `json:",omitempty"`
	SendTo string        `json:",omitempty"`
	Ask    string        `json:",omitempty"` // a key that the turn waits for
	Remind time.Duration `json:",omitempty"`
}

func (h *history) host(node string) func(*vertigo.Context) error {
	return func(ctx *vertigo.Context) error {
		return chains.Host(ctx,
			extend.Handle(h.extend),
			last.View(func(t *entity.Turn[int], _ struct{}) (int, error) { return *t.State, nil }),
			whose.View(func(*entity.Turn[int], struct{}) (string, error) { return node, nil }))
	}
}

func (h *history) extend(t *entity.Turn[int], o order) (_ int, err error) {
	number := h.addTurn(turn{key: t.Key, order: o, parent: *t.State, at: time.Now()})
	*t.State = number
	switch {
	case o.SendTo != "":
		err = extend.Send(t, o.SendTo, order{Name: sendOf(number), Sender: t.Key, Rank: number})
	case o.Remind > 0:
		err = extend.Remind(t, o.Name, time.Now().Add(o.Remind), order{Name: reminderOf(number)})
	case o.Ask != "":
		_, err = last.Request(t, o.Ask, struct{}{}, eventbus.Timeout(time.Second))
	}
	if err != nil {
		return 0, errors.New(err.Error()) // the Delivered of an inner call says nothing of this one
	}
	return number, nil
}

func sendOf(turn int) string     { return fmt.Sprint("the send of turn ", turn) }
func reminderOf(turn int) string { return fmt.Sprint("the reminder of turn ", turn) }

// call makes one call, or a few that belong together, and records how they end.
func (w *world) call(dice *rand.Rand) {
	n := w.caller(dice)
	index := dice.IntN(keyCount)
	key := strconv.Itoa(index)
	timeout := eventbus.Timeout(pick(dice, []time.Duration{2 * time.Second, takeOver}))
	sender := fmt.Sprintf("%s/%08x", n.name, dice.Uint32())
	orders := make([]order, 3)
	for i := range orders {
		o := order{Name: fmt.Sprint(sender, "/", i), Sender: sender, Rank: i}
		switch dice.IntN(6) {
		case 0, 1:
			o.SendTo = strconv.Itoa(dice.IntN(keyCount / 3)) // few, so that a sender often has several in one inbox
		case 2:
			o.Remind = upTo(dice, 2*brief)
		case 3:
			o.Ask = strconv.Itoa(index + 1 + dice.IntN(keyCount)) // a later key, so that there is no cycle
		}
		orders[i] = o
	}

	switch dice.IntN(5) {
	case 0:
		done := w.begin(n, key, order{})
		done(last.Request(n.ctx(), key, struct{}{}, timeout))
	case 1:
		var replies []*future.Future[int]
		var dones []func(int, error)
		for _, o := range orders {
			dones = append(dones, w.begin(n, key, o))
			replies = append(replies, extend.RequestAsync(n.ctx(), key, o, timeout))
		}
		for i, reply := range replies {
			dones[i](reply.Await(context.Background()))
		}
	case 2:
		for i := 0; i < len(orders) && n.runs(); i++ {
			done := w.begin(n, key, orders[i])
			done(0, extend.Send(n.ctx(), key, orders[i], timeout))
		}
	case 3:
		w.repeat(dice, key, orders[0], func(n *node, id eventbus.SendOption) (int, error) {
			return extend.Request(n.ctx(), key, orders[0], id, timeout)
		})
	case 4:
		w.repeat(dice, key, orders[0], func(n *node, id eventbus.SendOption) (int, error) {
			return 0, extend.Send(n.ctx(), key, orders[0], id, timeout)
		})
	}
}

// repeat makes a call with one ID three times, from any nodes, whether or not it fails.
func (w *world) repeat(dice *rand.Rand, key string, o order, call func(*node, eventbus.SendOption) (int, error)) {
	for range 3 {
		n := w.caller(dice)
		done := w.begin(n, key, o)
		done(call(n, entity.ID(o.Name)))
		time.Sleep(upTo(dice, brief))
	}
}
