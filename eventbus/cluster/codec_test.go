package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testutil"
)

type (
	sealed  struct{ n int }
	hooked  struct{ Done func() }
	named   struct{ Name string }
	partial struct {
		named
		Name    string
		Next    *partial
		Parts   []sealed
		secret  int
		Skipped chan int `json:"-"`
	}
)

func TestABodyThatCannotTravelIsRefused(t *testing.T) {
	a, b := pair(t)
	for want, err := range map[string]error{
		"sealed.n":    testutil.Err(echoes(a, b, "value", sealed{1})),
		"*cluster":    testutil.Err(echoes(a, b, "pointer", &sealed{1})),
		"sealed[].n":  testutil.Err(echoes(a, b, "slice", []sealed{{1}})),
		".Inner.n":    testutil.Err(echoes(a, b, "field", struct{ Inner sealed }{sealed{1}})),
		"errorString": testutil.Err(echoes[any](a, b, "any", io.EOF)),
		"func()":      testutil.Err(echoes(a, b, "func", hooked{})),
		"decoding":    testutil.Err(eventbus.NewAddress[any, any]("value").Request(a.Ctx, map[string]int{"n": 1})),
	} {
		testutil.Is(t, err, eventbus.ErrType)
		testutil.Says(t, err, want)
	}
	testutil.Has(t, b.Log(), "cannot travel", "sealed.n (unexported)", "hooked.Done (func())")
}

func TestEmptyAndSelfMarshallingBodiesTravelInSilence(t *testing.T) {
	a, b := pair(t)
	testutil.OK(t, testutil.Err(echoes(a, b, "empty", struct{}{})))
	testutil.Equal(t, testutil.Must(echoes(a, b, "time", time.Unix(7, 0))).Unix(), 7)
	testutil.Equal(t, testutil.Must(echoes(a, b, "embedded", struct{ named }{named{"Ada"}})).Name, "Ada")
	number := testutil.Must(echoes(a, b, "by pointer", *big.NewInt(7)))
	testutil.Equal(t, number.Int64(), 7)
	testutil.Must(eventbus.NewTopic[sealed]("local").Consume(b.Ctx, func(eventbus.Event[sealed]) {}, eventbus.NoRemote()))
	testutil.Equal(t, strings.Contains(a.Log()+b.Log(), "body's type"), false)
}

func TestLostFieldsAreLoggedOnce(t *testing.T) {
	a, b := pair(t)
	testutil.Must(eventbus.NewAddress[int, partial]("unused").Consume(b.Ctx, func(eventbus.Message[int, partial]) {}))
	testutil.Has(t, b.Log(), "loses fields")
	for i := range 3 {
		testutil.Equal(t, testutil.Must(echoes(a, b, fmt.Sprint(i), partial{Name: "kept", secret: 1})).Name, "kept")
	}
	for _, log := range []string{a.Log(), b.Log()} {
		testutil.Has(t, log, "partial.secret (unexported)", "partial.Parts[].n", "partial.named.Name (another")
		testutil.Are(t, []int{strings.Count(log, "body's type"), strings.Count(log, "Skipped")}, 1, 0)
	}
}

func TestRegisteredErrorsKeepTheirIdentity(t *testing.T) {
	errSold, errLate := errors.New("sold out"), errors.New("too late")
	url, known := startBroker(t).URL(), cluster.WithErrors(errSold, errLate)
	a, between, b := join(t, url, known), join(t, url), join(t, url, known)
	failures := []error{
		fmt.Errorf("row 7: %w", errSold), errors.Join(errSold, &eventbus.Failure{Code: 409}),
		errors.Join(errSold, errLate, eventbus.ErrFull), errors.New("sold out"),
	}
	testutil.Must(double.Handle(b.Ctx, func(_ context.Context, i int) (int, error) { return 0, failures[i] }))
	relay := eventbus.NewAddress[int, int]("relay")
	testutil.Must(relay.Handle(between.Ctx, func(ctx context.Context, i int) (int, error) { return double.Request(ctx, i) }))
	for _, address := range []eventbus.Address[int, int]{double, relay} {
		for i, want := range failures {
			got := testutil.Err(address.Request(a.Ctx, i))
			for _, target := range []error{errSold, errLate, eventbus.ErrFull} {
				testutil.Equal(t, errors.Is(got, target), errors.Is(want, target))
			}
			failure, _ := errors.AsType[*eventbus.Failure](got)
			testutil.Equal(t, failure != nil && failure.Code == 409, i == 1)
		}
		testutil.Says(t, testutil.Err(address.Request(a.Ctx, 0)), "row 7: sold out")
	}
	for want, err := range map[string]error{"is nil": nil, "two errors": errors.New("sold out"), "longer": errors.New(strings.Repeat("x", 2000))} {
		testutil.Says(t, testutil.Err(cluster.Connect(url, known, cluster.WithErrors(err))), want)
	}
}
