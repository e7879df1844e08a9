package shareddata_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testproto"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

// formatFile has maps with their shapes, a counter, a lock and the locks' floor, as format 1 stores them. It never
// changes. Its times are those of a bubble, whose clock begins in 2000.
const formatFile = "testdata/format1.txt"

var (
	tippedBaskets = shareddata.NewMap[basketWithTip]("baskets")
	orders        = shareddata.NewMap[*testproto.Order]("orders")
	sweptLock     = shareddata.NewLock("swept")
)

func TestTheRecordsAreThoseOfFormat1(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		testutil.OK(t, tippedBaskets.Put(n.Ctx, "a\xff", basketWithTip{"ada", []lineWithTax{{10, 1}}, 2}))
		testutil.OK(t, orders.Put(n.Ctx, "o", &testproto.Order{Price: 120}))
		testutil.OK(t, numbers.Put(n.Ctx, "k", 7, shareddata.TTL(28*time.Hour)))
		testutil.Must(counter.Add(n.Ctx, -3))
		for range 5 {
			tokenOf(t, n.Ctx, sweptLock)
		}
		time.Sleep(untilSwept)
		for range 2 {
			tokenOf(t, n.Ctx, mutex)
		}
		got := slices.Sorted(strings.Lines(testutil.Must(storetest.Dump(t.Context(), n.store.Backend))))
		got = slices.DeleteFunc(got, func(line string) bool { return line[0] == byte(storage.Meta) || line[0] == byte(storage.Writers) })
		testutil.Are(t, got, slices.Sorted(strings.Lines(string(testutil.Must(os.ReadFile(formatFile)))))...)
	})
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		testutil.OK(t, storetest.Load(t.Context(), n.store.Backend, string(testutil.Must(os.ReadFile(formatFile)))))
		// Only the stored shape tells this older type that the tip and the tax were added.
		testutil.OK(t, shareddata.NewMap[basket]("baskets").Put(n.Ctx, "a\xff", basket{"grace", []line{{10}}}))
		tipped, _, err := tippedBaskets.Get(n.Ctx, "a\xff")
		testutil.OK(t, err)
		testutil.Are(t, []any{tipped.Owner, tipped.Tip}, "grace", 2)
		testutil.Are(t, tipped.Lines, lineWithTax{10, 1})

		order, _, err := orders.Get(n.Ctx, "o")
		testutil.OK(t, err)
		testutil.Equal(t, order.GetPrice(), 120)
		_, _, err = shareddata.NewMap[*testproto.OrderRenumbered]("orders").Get(n.Ctx, "o")
		testutil.Is(t, err, shareddata.ErrSchema)

		testutil.Equal(t, testutil.Must(counter.Get(n.Ctx)), -3)
		testutil.Equal(t, tokenOf(t, n.Ctx, sweptLock), 6)
		testutil.Equal(t, tokenOf(t, n.Ctx, mutex), 8)

		time.Sleep(28*time.Hour - 1)
		holds(t, n.Ctx, numbers, "k", 7)
		time.Sleep(time.Nanosecond)
		lacks(t, n.Ctx, numbers, "k")
	})
}
