package entity_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestInterceptorsRunAroundEverySortOfTurnInOrder(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var seen []string
		noting := func(name string) entity.Option {
			return entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
				testutil.Equal(t, call.Kind, f.kind.Name())
				seen = append(seen, fmt.Sprint(name, " ", call.Method, " ", call.Key, call.Header("mark")))
				return next()
			})
		}
		f.serve(func(turn *journalTurn, _ string) error {
			return errors.Join(f.add.Send(turn, "b", "sent"), f.add.Remind(turn, "r", fromNow(time.Second), "due"))
		}, noting("outer"), noting("inner"))
		f.do("a", "asked", eventbus.Header("Mark", "!"))
		time.Sleep(time.Minute)
		f.expect("a", "asked due")
		testutil.Are(t, seen, "outer act a!", "inner act a!", "outer add b", "inner add b", "outer add a", "inner add a", "outer read a", "inner read a")
	})
}

func TestATurnStandsOnlyIfItsHandlerAndItsInterceptorSucceed(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var late func() error
		f.serve(func(_ *journalTurn, line string) error { return map[string]error{"fails": errRefusal}[line] },
			entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
				switch call.Header("do") {
				case "refuse":
					return errRefusal
				case "refuse after":
					return errors.Join(next(), errRefusal)
				case "swallow":
					_ = next() // as a careless interceptor would
					return nil
				case "twice":
					return errors.Join(next(), next())
				case "skip":
					late = next
					return nil
				}
				return next()
			}))
		for do, want := range map[string]string{"refuse": "refuses", "refuse after": "refuses", "twice": "only once", "skip": "had not been called"} {
			testutil.Says(t, f.try("a", "x", eventbus.Header("do", do)), want)
		}
		testutil.Is(t, f.try("a", "fails", eventbus.Header("do", "swallow")), errRefusal)
		testutil.Says(t, late(), "before it returns")
		f.expect("a", "")
	})
}

func TestAnInterceptorGuardsARememberedReply(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		onlyAda := entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
			if call.Method == "add" && call.Header("user") != "ada" {
				return errRefusal
			}
			return next()
		})
		f.serve(nil, onlyAda)
		for range 2 {
			testutil.Equal(t, testutil.Must(f.add.Request(f.Ctx, "a", "x", entity.ID("1"), eventbus.Header("user", "ada"))), 1)
			testutil.Is(t, testutil.Err(f.add.Request(f.Ctx, "a", "x", entity.ID("1"))), errRefusal)
		}
		f.expect("a", "x")
	})
}
