package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/consistency/chores"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/errands"
)

type (
	none       = struct{}
	walletTurn = entity.Turn[control.Wallet]

	reading struct {
		Value int64
		Node  string
	}
	payment struct {
		Other          string // the receiver in a transfer, and the sender in a deposit
		Amount, Number int64
	}
	alarm struct {
		ID    int64
		After time.Duration
		At    time.Time
	}
)

var (
	counters = entity.NewKind[control.Counter](control.CounterKind)
	add      = entity.NewMethod[string, int64](counters, "add")
	read     = entity.NewMethod[none, reading](counters, "read")

	wallets   = entity.NewKind[control.Wallet]("wallet")
	transfer  = entity.NewMethod[payment, none](wallets, "transfer")
	deposit   = entity.NewMethod[payment, none](wallets, "deposit")
	note      = entity.NewMethod[int64, none](wallets, "note")
	setAlarm  = entity.NewMethod[alarm, none](wallets, "set-alarm")
	ring      = entity.NewMethod[alarm, none](wallets, "ring")
	statement = entity.NewMethod[none, control.Wallet](wallets, "statement")
)

type host struct {
	node  string
	diary *errands.Diary
	stock *stockroom
}

func (h *host) Start(ctx *vertigo.Context) error {
	return errors.Join(
		counters.Host(ctx, add.Handle(onAdd), read.View(h.onRead)),
		// Wallets leave memory at each lull, so that loads race with sends and reminders.
		wallets.Host(ctx, entity.IdleAfter(100*time.Millisecond), transfer.Handle(onTransfer), deposit.Handle(onDeposit),
			note.Handle(onNote), setAlarm.Handle(onSetAlarm), ring.Handle(onRing), statement.View(onStatement)),
		chores.Host(ctx),
		h.diary.Host(ctx),
		h.stock.host(ctx),
	)
}

func onAdd(t *entity.Turn[control.Counter], mark string) (int64, error) {
	t.State.Value, t.State.Mark = t.State.Value+1, mark
	return t.State.Value, nil
}

func (h *host) onRead(t *entity.Turn[control.Counter], _ none) (reading, error) {
	return reading{t.State.Value, h.node}, nil
}

func onTransfer(t *walletTurn, p payment) (none, error) {
	t.State.Balance -= p.Amount
	return none{}, deposit.Send(t, p.Other, payment{t.Key, p.Amount, increment(&t.State.Sent, p.Other)})
}

func onDeposit(t *walletTurn, p payment) (none, error) {
	t.State.Balance += p.Amount
	if increment(&t.State.Received, p.Other) != p.Number {
		t.State.OutOfOrder++
	}
	return none{}, nil
}

func increment(counts *map[string]int64, key string) int64 {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[key]++
	return (*counts)[key]
}

func onNote(t *walletTurn, id int64) (none, error) {
	t.State.Notes.Add(id)
	return none{}, nil
}

// onSetAlarm puts the time in the name, so that a call which counted twice would set two.
func onSetAlarm(t *walletTurn, a alarm) (none, error) {
	a.At = time.Now().Add(a.After)
	return none{}, ring.Remind(t, strconv.FormatInt(a.ID, 10)+a.At.Format(time.StampNano), a.At, a)
}

func onRing(t *walletTurn, a alarm) (none, error) {
	t.State.Reminders.Add(a.ID)
	if time.Now().Before(a.At) {
		t.State.Early++
	}
	return none{}, nil
}

func onStatement(t *walletTurn, _ none) (control.Wallet, error) { return *t.State, nil }

func sendOptions(c control.Call) []eventbus.SendOption {
	options := []eventbus.SendOption{eventbus.Timeout(c.Timeout)}
	if c.Once {
		options = append(options, entity.ID(strconv.FormatInt(c.ID, 10)))
	}
	return options
}

func callEntity(ctx context.Context, c control.Call) control.Answer {
	options := sendOptions(c)
	a := control.Answer{Outcome: control.Done}
	var err error
	switch c.Action {
	case control.Add:
		a.Value, err = add.Request(ctx, c.Key, c.Mark, options...)
	case control.Read:
		var r reading
		r, err = read.Request(ctx, c.Key, none{}, options...)
		a.Value, a.Node = r.Value, r.Node
	case control.Get:
		a.Value, err = getCounter(ctx, c)
	case control.Transfer:
		_, err = transfer.Request(ctx, c.Key, payment{Other: c.To, Amount: c.N}, options...)
	case control.Note:
		err = note.Send(ctx, c.Key, c.ID, options...)
	case control.Remind:
		_, err = setAlarm.Request(ctx, c.Key, alarm{ID: c.ID, After: time.Duration(c.N) * time.Millisecond}, options...)
	case control.Statement:
		a.Wallet = new(control.Wallet)
		*a.Wallet, err = statement.Request(ctx, c.Key, none{}, options...)
	case control.Order:
		err = c.Order.Place(ctx, options...)
	case control.ReadBooks:
		a.Books = new(chores.Books)
		*a.Books, err = chores.ReadBooks(ctx, options...)
	case control.ListStuck:
		for _, err = range wallets.Stuck(ctx) {
			a.Value++
		}
	}
	if err != nil {
		return entityFailure(err)
	}
	return a
}

func getCounter(ctx context.Context, c control.Call) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	counter, _, err := counters.Get(ctx, c.Key)
	return counter.Value, err
}

func entityFailure(err error) control.Answer {
	failed, _ := errors.AsType[*eventbus.Error](err)
	return failure(err, failed != nil && !failed.Delivered || errors.Is(err, entity.ErrNotCommitted))
}
