package shareddata_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

// Three versions of one type. The list keeps a Local map from copying them by assignment.
type (
	line        struct{ Price int }
	lineWithTax struct{ Price, Tax int }
	basket      struct {
		Owner string
		Lines []line
	}
	basketWithTip struct {
		Owner string
		Lines []lineWithTax
		Tip   int
	}
	basketRenamed struct {
		Buyer string
		Lines []line
	}
)

func TestAnAddedFieldIsKeptByAnOlderProgram(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		older, newer := shareddata.NewMap[basket]("baskets", opts...), shareddata.NewMap[basketWithTip]("baskets", opts...)
		testutil.OK(t, newer.Put(r.Ctx, "a", basketWithTip{"ada", []lineWithTax{{10, 1}}, 2}))

		b, _, err := older.Get(r.Ctx, "a")
		testutil.OK(t, err)
		b.Owner = "grace"
		testutil.OK(t, older.Put(r.Ctx, "a", b))
		testutil.Must(older.Update(r.Ctx, "a", func(b basket, _ bool) (basket, error) {
			b.Lines = append(b.Lines, line{20})
			return b, nil
		}))
		testutil.Is(t, older.Put(r.Ctx, "a", basket{Lines: []line{{11}}}), shareddata.ErrSchema)

		got, _, err := newer.Get(r.Ctx, "a")
		testutil.OK(t, err)
		testutil.Are(t, []any{got.Owner, got.Tip}, "grace", 2)
		testutil.Are(t, got.Lines, lineWithTax{10, 1}, lineWithTax{20, 0})
	})
}

func TestARenamedFieldIsAnErrorUntilTheValueIsReplaced(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		testutil.OK(t, shareddata.NewMap[basket]("baskets", opts...).Put(r.Ctx, "a", basket{Owner: "ada"}))
		renamed := shareddata.NewMap[basketRenamed]("baskets", opts...)
		_, _, err := renamed.Get(r.Ctx, "a")
		testutil.Is(t, err, shareddata.ErrSchema)
		testutil.Says(t, err, ".Owner")

		testutil.OK(t, renamed.Put(r.Ctx, "a", basketRenamed{Buyer: "ada"}))
		got, _, err := renamed.Get(r.Ctx, "a")
		testutil.OK(t, err)
		testutil.Equal(t, got.Buyer, "ada")
	})
}

func TestANodeLearnsOfAFieldThatAnotherHasJustAdded(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		older, newer := shareddata.NewMap[line]("lines"), shareddata.NewMap[lineWithTax]("lines")
		testutil.OK(t, shareddata.NewMap[struct{ Price, Fee int }]("lines").Put(a.Ctx, "first", struct{ Price, Fee int }{1, 2}))
		holds(t, b.Ctx, older, "first", line{1})
		testutil.OK(t, newer.Put(a.Ctx, "second", lineWithTax{10, 1}))
		testutil.OK(t, older.Put(b.Ctx, "second", line{11}))
		holds(t, a.Ctx, newer, "second", lineWithTax{11, 1})
	})
}
