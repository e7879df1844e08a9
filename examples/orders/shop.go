package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
)

const approvalLimit = 2 * time.Second

type order struct {
	Item  string
	Count int
	Total int
}

var (
	fulfil   = workflow.New[order, string]("fulfil") // gives the parcel's tracking number
	approved = workflow.NewSignal[bool](fulfil, "approved")

	errRejected = errors.New("the manager rejected it")
)

// shop hosts the workflow and the stock.
type shop struct {
	pay func(*workflow.Run, order) error // payByCard, unless a test plants a bug
}

func (s *shop) Start(ctx *vertigo.Context) error {
	return errors.Join(hostStock(ctx), fulfil.Host(ctx, s.fulfil))
}

// fulfil runs again from the top after a crash, and each call that had ended then gives its stored result.
// If it returns an error, as it does when it is cancelled, its undos run, newest first.
func (s *shop) fulfil(r *workflow.Run, o order) (string, error) {
	_, err := workflow.Call(r, "reserve", reserve, o.Item, o.Count)
	if err != nil {
		return "", err
	}
	r.Undo("release", func(r *workflow.Run) error { return workflow.Send(r, "release", release, o.Item, o.Count) })

	err = s.pay(r, o)
	if err != nil {
		return "", err
	}

	ok, err := approved.Wait(r, approvalLimit)
	if err != nil {
		return "", fmt.Errorf("waiting for approval: %w", err)
	}
	if !ok {
		return "", errRejected
	}

	r.Undo("recall", recall)
	return workflow.Step(r, "ship", func(ctx context.Context, id string) (string, error) {
		return post.do(ctx, id, r.Key, o.Count)
	})
}

func payByCard(r *workflow.Run, o order) error {
	r.Undo("refund", refund) // first, since a step that fails or is cancelled may still have taken effect
	_, err := workflow.Step(r, "charge", func(ctx context.Context, id string) (string, error) {
		return bank.do(ctx, id, r.Key, o.Total) // tried until the bank answers, always with the same id
	})
	return err
}

func refund(r *workflow.Run) error {
	_, err := workflow.Step(r, "refund", func(ctx context.Context, id string) (string, error) { return bank.reverse(ctx, id, r.Key) })
	return err
}

func recall(r *workflow.Run) error {
	_, err := workflow.Step(r, "recall", func(ctx context.Context, id string) (string, error) { return post.reverse(ctx, id, r.Key) })
	return err
}
