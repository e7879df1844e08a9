package shareddata_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

func TestAnAddedFieldThatDiffersOnlyInCaseIsKept(t *testing.T) {
	type withTwin struct {
		Owner string
		Lines []line
		Twin  string `json:"owner"`
	}
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		older, newer := shareddata.NewMap[basket]("baskets", opts...), shareddata.NewMap[withTwin]("baskets", opts...)
		testutil.OK(t, newer.Put(r.Ctx, "a", withTwin{Owner: "first", Twin: "second"}))
		b, _, err := older.Get(r.Ctx, "a")
		testutil.OK(t, err)
		testutil.Equal(t, b.Owner, "first")

		testutil.OK(t, older.Put(r.Ctx, "a", basket{Owner: "changed"}))
		got, _, err := newer.Get(r.Ctx, "a")
		testutil.OK(t, err)
		testutil.Are(t, []string{got.Owner, got.Twin}, "changed", "second")
	})
}
