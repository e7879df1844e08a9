package core_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type retained struct {
	number    int
	discarded *testutil.List[int]
}

func (r retained) Discard(*core.Context) { r.discarded.Add(r.number) }

func TestTheOldestIsClaimedAndTheRestAreDiscardedInOrder(t *testing.T) {
	var store core.Handover
	var discarded testutil.List[int]
	for i, key := range []string{"a", "b", "a"} {
		store.Put(key, retained{i + 1, &discarded})
	}
	claimed, _ := store.Claim("a").(retained)
	testutil.Equal(t, claimed.number, 1)
	store.Discard(nil)
	testutil.Are(t, discarded.All(), 2, 3)
	testutil.Equal(t, store.Claim("a") == nil, true)
}
