package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"slices"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

// This file stands in for a bank and a post office. Each keeps its books in entities, so that they outlast a kill.
// A step reaches them by a request, which like a call over HTTP stands whatever becomes of the step.

const (
	latency   = 20 * time.Millisecond
	maxAmount = 100
)

var (
	bank = newService("bank", "charged", "refunded")
	post = newService("post", "sent", "recalled")

	errNoAnswer = errors.New("the connection was lost")
)

// account is what a service knows of one order. A call whose id it has seen is a repeat, and does nothing.
type account struct {
	Done, Reversed []string // ids
	Calls          int
}

type instruction struct {
	ID      string
	Amount  int
	Reverse bool
}

type service struct {
	name, did, undid string
	accounts         entity.Kind[account]
	instruct         entity.Method[account, instruction, bool] // replies whether the answer gets through
	read             entity.Method[account, struct{}, account]
}

func newService(name, did, undid string) *service {
	accounts := entity.NewKind[account](name)
	return &service{
		name: name, did: did, undid: undid, accounts: accounts,
		instruct: entity.NewMethod[instruction, bool](accounts, "instruct"),
		read:     entity.NewMethod[struct{}, account](accounts, "read"),
	}
}

// do charges or ships, and returns a reference.
func (s *service) do(ctx context.Context, id, order string, amount int) (string, error) {
	return s.call(ctx, order, instruction{ID: id, Amount: amount})
}

// reverse takes back what was done for the order, if anything was, and refuses whatever comes for it later.
func (s *service) reverse(ctx context.Context, id, order string) (string, error) {
	return s.call(ctx, order, instruction{ID: id, Reverse: true})
}

func (s *service) call(ctx context.Context, order string, in instruction) (string, error) {
	answered, err := s.instruct.Request(ctx, order, in)
	if err != nil {
		return "", err
	}
	if !answered {
		return "", errNoAnswer
	}
	return fmt.Sprintf("%s-%.8s", s.name, in.ID), vertigo.Sleep(ctx, latency)
}

// outside hosts the services. If it is flaky, the bank loses about one answer in three, after it has done the work.
type outside struct {
	out   *log.Logger
	flaky bool
}

func (o *outside) Start(ctx *vertigo.Context) error {
	return errors.Join(o.host(ctx, bank, o.flaky), o.host(ctx, post, false))
}

func (o *outside) host(ctx *vertigo.Context, s *service, flaky bool) error {
	onInstruct := func(t *entity.Turn[account], in instruction) (bool, error) {
		a := t.State
		say := func(what string) {
			t.AfterCommit(func(context.Context) { o.out.Printf("order %s:   %s: %s", t.Key, s.name, what) })
		}
		switch {
		case slices.Contains(a.Done, in.ID) || slices.Contains(a.Reversed, in.ID):
			say("knows that id, and does nothing")
		case in.Reverse:
			a.Reversed = append(a.Reversed, in.ID)
			if len(a.Done) > 0 {
				say(s.undid)
			}
		case len(a.Reversed) > 0 || in.Amount > maxAmount:
			return false, &eventbus.Failure{Code: 402, Message: "the " + s.name + " declined it"}
		default:
			a.Done = append(a.Done, in.ID)
			say(fmt.Sprint(s.did, " ", in.Amount))
		}
		a.Calls++
		lost := flaky && crc32.ChecksumIEEE(fmt.Append(nil, t.Key, a.Calls))%3 == 0 // not by chance, so that a test's seed replays it
		if lost {
			say("loses its answer")
		}
		return !lost, nil
	}
	return s.accounts.Host(ctx, s.instruct.Handle(onInstruct),
		s.read.View(func(t *entity.Turn[account], _ struct{}) (account, error) { return *t.State, nil }))
}
