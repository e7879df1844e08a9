package main

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

// hostHouse starts a verticle that has no state of its own, so any number of instances can share the keys.
func hostHouse(ctx *vertigo.Context) error {
	return errors.Join(hostWallets(ctx), hostLots(ctx), openings.Host(ctx, countOpening.Handle(onCountOpening)))
}

// none is the body or the reply of a method that needs none.
type none = struct{}

// refuse returns an error that keeps its code between nodes. Here the code is an HTTP status.
func refuse(status int, format string, args ...any) error {
	return &eventbus.Failure{Code: status, Message: fmt.Sprintf(format, args...)}
}

// maxAmount bounds a bid, and all that a wallet is ever given. It takes nine billion full wallets to overflow a sum.
const maxAmount = 1_000_000_000

func checkAmount(amount int64) error {
	if amount < 1 || amount > maxAmount {
		return refuse(http.StatusBadRequest, `"amount" must be a whole number from 1 to %d`, maxAmount)
	}
	return nil
}

var validName = regexp.MustCompile(`^[\w-]{1,64}$`)

func checkName(what string, names ...string) error {
	for _, name := range names {
		if !validName.MatchString(name) {
			return refuse(http.StatusBadRequest, "%s must be 1 to 64 ASCII letters, digits, - or _", what)
		}
	}
	return nil
}
