package main

import (
	"errors"
	"net/http"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/server"
	"github.com/vertigo/vertigo/server/endpoint"
)

type account struct {
	Balance int64 `json:"balance"`
}

var (
	accounts = entity.NewKind[account]("account")
	deposit  = entity.NewMethod[int32, account](accounts, "deposit")
)

func onDeposit(t *entity.Turn[account], amount int32) (account, error) {
	t.State.Balance += int64(amount)
	return *t.State, nil
}

// bank hosts the accounts, and serves them at the address that is the program's argument.
type bank struct{}

func (*bank) Start(ctx *vertigo.Context) error {
	if len(ctx.Args()) != 1 {
		return errors.New("the one argument must be the host:port to serve at")
	}
	secure, err := loadTLS()
	if err != nil {
		return err
	}
	if err := accounts.Host(ctx, deposit.Handle(onDeposit)); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /accounts/{key}", endpoint.Get(ctx, accounts))
	mux.Handle("POST /accounts/{key}/deposit", endpoint.Method(ctx, deposit))
	_, err = server.ListenHTTP(ctx, ctx.Args()[0], mux, server.TLS(secure))
	return err
}
