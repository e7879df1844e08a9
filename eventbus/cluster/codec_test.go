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
	"github.com/vertigo/vertigo/internal/testing/testproto"
	"github.com/vertigo/vertigo/internal/testing/testutil"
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
		Extra   map[string]any
		secret  int
		Skipped chan int `json:"-"`
	}
)

func TestABodyThatCannotTravelIsRefused(t *testing.T) {
	a, b := pair(t)
	for want, err := range map[string]error{
		"sealed.n":    testutil.Err(echoes(a, b, "value", sealed{1})),
		"*cluster":    testutil.Err(echoes(a, b, "pointer", &sealed{1})),
		"sealed[0].n": testutil.Err(echoes(a, b, "slice", []sealed{{1}})),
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

func TestABodyIsRefusedOnlyIfItWouldLoseSomething(t *testing.T) {
	a, b := pair(t)
	testutil.Must(eventbus.NewAddress[int, partial]("unused").Consume(b.Ctx, func(eventbus.Message[int, partial]) {}))
	testutil.Has(t, b.Log(), "cannot travel")
	testutil.Equal(t, testutil.Must(echoes(a, b, "whole", partial{Name: "kept"})).Name, "kept")
	for field, body := range map[string]partial{
		"partial.secret":      {secret: 1},
		"partial.Parts[1].n":  {Parts: []sealed{{0}, {1}}},
		"partial.named.Name":  {named: named{"hidden"}},
		"partial.Next.Name":   {Next: &partial{Name: "\xff"}},
		`partial.Extra["id"]`: {Extra: map[string]any{"id": 1234567890123456789}},
	} {
		err := testutil.Err(echoes(a, b, field, body))
		testutil.Is(t, err, eventbus.ErrType)
		testutil.Says(t, err, field)
	}
	for _, log := range []string{a.Log(), b.Log()} {
		testutil.Has(t, log, "partial.secret (unexported)", "partial.Parts[].n", "partial.named.Name (another")
		testutil.Are(t, []int{strings.Count(log, "body's type"), strings.Count(log, "Skipped")}, 1, 0)
	}
}

func TestAnAddedFieldTravelsAndARenamedOneIsRefused(t *testing.T) {
	type (
		added   struct{ Name, Title string }
		renamed struct{ Title string }
	)
	a, b := pair(t)
	testutil.Must(eventbus.NewAddress[named, named]("echo").Handle(b.Ctx, func(_ context.Context, n named) (named, error) { return n, nil }))
	reply := testutil.Must(eventbus.NewAddress[added, added]("echo").Request(a.Ctx, added{"Ada", "Countess"}))
	testutil.Equal(t, reply, added{Name: "Ada"})

	ofBody := testutil.Err(eventbus.NewAddress[renamed, named]("echo").Request(a.Ctx, renamed{"Ada"}))
	ofReply := testutil.Err(eventbus.NewAddress[named, renamed]("echo").Request(a.Ctx, named{"Ada"}))
	for _, err := range []error{ofBody, ofReply} {
		testutil.Is(t, err, eventbus.ErrType)
		testutil.Says(t, err, ".Name", ".Title", "renamed")
	}
}

func TestAStructThatEmbedsAMessageKeepsItsOwnFields(t *testing.T) {
	type noted struct {
		*testproto.Flat
		Note string
	}
	a, b := pair(t)
	got := testutil.Must(echoes(a, b, "noted", noted{&testproto.Flat{Name: "Ada"}, "kept"}))
	testutil.Are(t, []string{got.GetName(), got.Note}, "Ada", "kept")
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
