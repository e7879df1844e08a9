package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

const providerDelay = 30 * time.Millisecond

var charge = eventbus.NewAddress[order, string]("payment.charge")

// payment stands for a provider whose client library is not to be trusted.
type payment struct {
	provider   string
	crashOneIn int
}

func (p *payment) Start(ctx *vertigo.Context) error {
	ctx.OnPanic(func(err error) {
		cause, _, _ := strings.Cut(err.Error(), "\n") // the stack is of no interest here
		ctx.Logger().Warn("payment crashed", "cause", cause)
	})
	_, err := charge.Handle(ctx, func(handling context.Context, o order) (string, error) {
		if p.crashOneIn > 0 && o.ID%p.crashOneIn == 0 {
			panic(fmt.Sprint("lost the connection during order ", o.ID))
		}
		return p.provider, vertigo.Sleep(handling, providerDelay)
	})
	return err
}
