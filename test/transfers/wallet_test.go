package transfers

import (
	"errors"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

const (
	openingBalance = 100
	// A wallet pays the bank a fee for each transfer, from a reminder that is due feeDelay later.
	bankKey  = "bank"
	fee      = 1
	feeDelay = 10 * time.Second
	// A credit of checkedAmount fails its first try, and its sender's later ones must wait for the second.
	checkedAmount = 30
)

// wallet keeps a line for all that it does, so that the audit sees what happened twice as well as what is missing.
type wallet struct {
	Change   int       // of the balance, since it was opened
	Paid     []payment // in the order sent
	Received []payment // in the order handled
	Fees     []string  // the transfers whose reminders have come
}

type payment struct {
	Name, From, To string
	Amount         int
}

var (
	wallets   = entity.NewKind[wallet]("wallet")
	transfer  = entity.NewMethod[payment, bool](wallets, "transfer")
	credit    = entity.NewMethod[payment, struct{}](wallets, "credit")
	charge    = entity.NewMethod[string, struct{}](wallets, "charge")
	statement = entity.NewMethod[struct{}, wallet](wallets, "statement")
)

// bug is a mistake that a test plants.
type bug string

const (
	noBug            bug = ""
	creditByRequest  bug = "a handler credits with Request"
	creditOutOfTurn  bug = "a handler sends with its verticle's context"
	feeByTimer       bug = "a timer stands in for a reminder"
	retryWithoutID   bug = "a client retries without an ID"
	depositWithoutID bug = "a teller sends again without an ID"
)

// observations are what the branches note outside their turns, so that no fault undoes it.
type observations struct {
	turns     int     // of stored messages
	instances [3]bool // which of them have had a turn
}

// branch hosts the wallets.
type branch struct {
	bug  bug
	seen *observations
	ctx  *vertigo.Context
}

func (b *branch) Start(ctx *vertigo.Context) error {
	b.ctx = ctx
	return wallets.Host(ctx, transfer.Handle(b.transfer), credit.Handle(b.credit), charge.Handle(b.charge),
		statement.View(func(t *entity.Turn[wallet], _ struct{}) (wallet, error) { return *t.State, nil }),
		entity.IdleAfter(feeDelay/2)) // so that a reminder must wake its wallet
}

// pause waits, so that a fault can land in the middle of the turn.
func (b *branch) pause(t *entity.Turn[wallet]) error {
	index, _ := b.ctx.Instance()
	b.seen.instances[index] = true
	return vertigo.Sleep(t, 0)
}

// transfer refuses in its reply, because an ID does not remember an error.
func (b *branch) transfer(t *entity.Turn[wallet], p payment) (bool, error) {
	if p.Amount > openingBalance+t.State.Change {
		return false, nil
	}
	if err := b.pay(t, p); err != nil {
		return false, err
	}
	if b.bug == feeByTimer {
		b.ctx.After(feeDelay, func() { _ = charge.Send(b.ctx, p.From, p.Name) }) // the audit misses it if it fails
		return true, nil
	}
	return true, charge.Remind(t, "fee for "+p.Name, time.Now().Add(feeDelay), p.Name)
}

func (b *branch) pay(t *entity.Turn[wallet], p payment) error {
	t.State.Change -= p.Amount
	t.State.Paid = append(t.State.Paid, p)
	if err := b.pause(t); err != nil {
		return err
	}
	switch {
	case b.bug == creditByRequest && p.To == bankKey: // only one way, or two transfers would wait for each other
		_, err := credit.Request(t, p.To, p)
		return err
	case b.bug == creditOutOfTurn:
		return credit.Send(b.ctx, p.To, p)
	}
	return credit.Send(t, p.To, p)
}

func (b *branch) credit(t *entity.Turn[wallet], p payment) (struct{}, error) {
	b.seen.turns++
	t.State.Change += p.Amount
	t.State.Received = append(t.State.Received, p)
	if p.Amount == checkedAmount && t.Attempt() == 1 {
		return struct{}{}, errors.New("the payment has yet to be checked")
	}
	return struct{}{}, b.pause(t)
}

func (b *branch) charge(t *entity.Turn[wallet], name string) (struct{}, error) {
	b.seen.turns++
	t.State.Fees = append(t.State.Fees, name)
	return struct{}{}, b.pay(t, payment{"fee for " + name, t.Key, bankKey, fee})
}
