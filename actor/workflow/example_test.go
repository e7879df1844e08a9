package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store"
)

var (
	hire     = workflow.New[int, string]("hire") // takes a price, and gives a receipt
	accepted = workflow.NewSignal[bool](hire, "accepted")
)

type agency struct{ bank payments }

func (a *agency) Start(ctx *vertigo.Context) error { return hire.Host(ctx, a.hire) }

func (a *agency) hire(r *workflow.Run, price int) (string, error) {
	r.Undo("refund", a.refund) // runs if this function returns an error
	receipt, err := workflow.Step(r, "charge", func(ctx context.Context, id string) (string, error) {
		return a.bank.Charge(ctx, id, r.Key, price) // ordinary Go, which may block
	})
	if err != nil {
		return "", err
	}
	yes, err := accepted.Wait(r, 72*time.Hour)
	if err != nil {
		return "", err
	}
	if !yes {
		return "", errors.New("the owner said no")
	}
	return receipt, nil
}

func (a *agency) refund(r *workflow.Run) error {
	_, err := workflow.Step(r, "refund", func(ctx context.Context, id string) (struct{}, error) {
		return struct{}{}, a.bank.Refund(ctx, id, r.Key)
	})
	return err
}

// payments is the client of a bank that ignores an idempotency key which it has seen before.
type payments interface {
	Charge(ctx context.Context, idempotencyKey, booking string, price int) (receipt string, err error)
	Refund(ctx context.Context, idempotencyKey, booking string) error
}

type printingBank struct{}

func (printingBank) Charge(_ context.Context, _, booking string, price int) (string, error) {
	fmt.Println("charged", price, "for", booking)
	return "receipt for " + booking, nil
}

func (printingBank) Refund(_ context.Context, _, booking string) error {
	fmt.Println("refunded", booking)
	return nil
}

// An agency hires out boats. It charges first, and refunds unless the boat's owner accepts within three days.
func Example() {
	rt, err := vertigo.New(vertigo.WithStore(store.Memory())) // or a store from disk.Open
	if err != nil {
		log.Fatal(err)
	}
	ctx := rt.Context()
	_, err = deploy.Verticle(ctx, func() *agency { return &agency{printingBank{}} })
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"boat-7", "boat-8"} {
		err = hire.Start(ctx, key, 90)
		if err != nil {
			log.Fatal(err)
		}
		err = accepted.Send(ctx, key, key == "boat-7")
		if err != nil {
			log.Fatal(err)
		}
		receipt, err := hire.Await(ctx, key)
		fmt.Printf("%q, %v\n", receipt, err)
	}
	err = rt.Close(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// charged 90 for boat-7
	// "receipt for boat-7", <nil>
	// charged 90 for boat-8
	// refunded boat-8
	// "", the owner said no
}
