package chores_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/chores"
)

func TestTheBooksNoticeEachFault(t *testing.T) {
	type counts = map[chores.Sort]int64
	check := func(spoil func(*chores.Books)) error {
		b := chores.Books{
			Ordered: counts{chores.Burst: 3, chores.Doomed: 1},
			Done:    counts{chores.Burst: 3},
			Parked:  counts{chores.Doomed: 1},
		}
		spoil(&b)
		return b.Check(counts{chores.Burst: 3, chores.Doomed: 1})
	}
	testutil.OK(t, check(func(*chores.Books) {}))
	testutil.Says(t, check(func(b *chores.Books) { b.Ordered[chores.Burst]++ }), "orders did not count once")
	testutil.Says(t, check(func(b *chores.Books) { b.Done[chores.Burst]-- }), "not done once")
	testutil.Says(t, check(func(b *chores.Books) { b.Done[chores.Doomed]++ }), "not done once")
	testutil.Says(t, check(func(b *chores.Books) { clear(b.Parked) }), "wrong chores are parked")
	testutil.Says(t, check(func(b *chores.Books) { b.Parked["work"]++ }), "wrong chores are parked")
	testutil.Says(t, check(func(b *chores.Books) { b.Retrying++ }), "still being tried")
	testutil.Says(t, check(func(b *chores.Books) { b.OutOfOrder++ }), "out of order")
	testutil.Says(t, check(func(b *chores.Books) { b.Early++ }), "came early")
}
