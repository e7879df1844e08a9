package handover_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/handover"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type item int

func (i item) Discard(into *testutil.List[item]) { into.Add(i) }

func TestTheOldestIsClaimedAndTheRestAreDiscardedInOrder(t *testing.T) {
	var store handover.Store[*testutil.List[item]]
	for i, key := range []string{"a", "b", "a"} {
		store.Put(key, item(i+1))
	}
	claimed, _ := store.Claim("a").(item)
	testutil.Equal(t, claimed, 1)
	var discarded testutil.List[item]
	store.Discard(&discarded)
	testutil.Are(t, discarded.All(), 2, 3)
	testutil.Equal(t, store.Claim("a") == nil, true)
}
