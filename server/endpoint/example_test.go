package endpoint_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/server/endpoint"
	"github.com/vertigo/vertigo/store"
)

type wallet struct {
	Balance int `json:"balance"`
}

type payment struct {
	Amount int `json:"amount"`
}

var (
	wallets  = entity.NewKind[wallet]("wallet")
	deposit  = entity.NewMethod[payment, wallet](wallets, "deposit")
	greet    = eventbus.NewAddress[string, string]("greet")
	checkout = workflow.New[payment, int]("checkout")
	approved = workflow.NewSignal[bool](checkout, "approved")
)

func routes(ctx context.Context) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /greetings", endpoint.Address(ctx, greet))
	mux.Handle("POST /wallets/{key}/deposits", endpoint.Method(ctx, deposit))
	mux.Handle("GET /wallets/{key}", endpoint.Get(ctx, wallets))
	mux.Handle("GET /wallets/{key}/events", endpoint.Watch(ctx, wallets))
	mux.Handle("/checkouts/{key}", endpoint.Workflow(ctx, checkout))
	mux.Handle("POST /checkouts/{key}/approval", endpoint.Signal(ctx, approved))
	return mux
}

func addMoney(t *entity.Turn[wallet], p payment) (wallet, error) {
	if p.Amount <= 0 {
		return wallet{}, &eventbus.Failure{Code: http.StatusBadRequest, Message: "the amount must be positive"}
	}
	t.State.Balance += p.Amount
	return *t.State, nil
}

func Example() {
	rt, err := vertigo.New(vertigo.WithStore(store.Memory()))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Bind(context.Background())
	_, err = deploy.Func(ctx, func(ctx *vertigo.Context) error { return wallets.Host(ctx, deposit.Handle(addMoney)) })
	if err != nil {
		log.Fatal(err)
	}
	site := httptest.NewServer(routes(ctx))
	defer site.Close()

	for _, body := range []string{`{"amount": 5}`, `{"amount": -1}`, `{"amont": 5}`} {
		resp, err := site.Client().Post(site.URL+"/wallets/ada/deposits", "application/json", strings.NewReader(body))
		if err != nil {
			log.Fatal(err)
		}
		answer, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		fmt.Print(resp.StatusCode, " ", string(answer))
	}
	// Output:
	// 200 {"balance":5}
	// 400 {"type":"about:blank","title":"Bad Request","status":400,"detail":"the amount must be positive","code":400}
	// 400 {"type":"about:blank","title":"Bad Request","status":400,"detail":"the body cannot be read: the field \".amont\" is unknown"}
}
