package container_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/container"
)

func TestAListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var (
		list  container.List[int]
		links [8]container.Link[int]
		want  []int
	)
	for range 2000 {
		n := random.IntN(len(links))
		listed := slices.Contains(want, n)
		if !listed && random.IntN(2) == 0 {
			list.Push(&links[n], n)
			want = append(want, n)
		} else if removed := list.Remove(&links[n]); removed != listed {
			t.Fatalf("removing %d from %v reported %v", n, want, removed)
		} else {
			want = slices.DeleteFunc(want, func(other int) bool { return other == n })
		}
		if got := slices.Collect(list.All()); !slices.Equal(got, want) || list.Empty() != (len(want) == 0) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestALoopMayRemoveTheValueItWasGiven(t *testing.T) {
	var (
		list  container.List[int]
		links [3]container.Link[int]
		seen  []int
	)
	for n := range links {
		list.Push(&links[n], n)
	}
	for n := range list.All() {
		list.Remove(&links[n])
		seen = append(seen, n)
	}
	if !slices.Equal(seen, []int{0, 1, 2}) || !list.Empty() {
		t.Errorf("saw %v, and empty is %v", seen, list.Empty())
	}
}

func TestAFIFOKeepsOrderAndNoMemoryWhenEmpty(t *testing.T) {
	var q container.FIFO[int]
	for n := range 100 {
		q.Push(2 * n)
		q.Push(2*n + 1)
		if got := q.Pop(); got != n {
			t.Fatalf("got %d, want %d", got, n)
		}
	}
	for n := 100; q.Len() > 0; n++ {
		first := q.Items()[0]
		if got := q.Pop(); first != n || got != n {
			t.Fatalf("got %d and %d, want %d", first, got, n)
		}
	}
	if cap(q.Items()) != 0 {
		t.Errorf("an empty queue keeps room for %d", cap(q.Items()))
	}
}

func TestHooksKeepTheirOrderAndAListOutlivesChanges(t *testing.T) {
	var hooks container.Hooks[string]
	names := func(list []*string) (all string) {
		for _, name := range list {
			all += *name
		}
		return all
	}
	removeA, removeB, removeOtherA := hooks.Add("a"), hooks.Add("b"), hooks.Add("a")
	before := hooks.List()
	removeA()
	removeA()
	if old, now := names(before), names(hooks.List()); old != "aba" || now != "ba" || hooks.Empty() {
		t.Errorf("got %q before and %q after", old, now)
	}
	removeB()
	removeOtherA()
	if !hooks.Empty() {
		t.Errorf("%q is left", names(hooks.List()))
	}
}

func TestAShrinkerReplacesAMapThatHasEmptiedAndKeepsItsEntries(t *testing.T) {
	var shrinker container.Shrinker[int, int]
	m := map[int]int{}
	for n := range 10_000 {
		m[n] = n
	}
	original := m
	for n := 2; n < 10_000; n++ {
		shrinker.Delete(&m, n)
	}
	if !maps.Equal(m, map[int]int{0: 0, 1: 1}) || len(original) == len(m) {
		t.Errorf("the map has %d entries, and the original has %d", len(m), len(original))
	}
}

func BenchmarkListPushRemove(b *testing.B) {
	var (
		list container.List[int]
		link container.Link[int]
	)
	for b.Loop() {
		list.Push(&link, 1)
		list.Remove(&link)
	}
}

func BenchmarkFIFOPushPop(b *testing.B) {
	var q container.FIFO[int]
	for n := range 100 {
		q.Push(n)
	}
	for b.Loop() {
		q.Push(q.Pop())
	}
}

func BenchmarkHooksList(b *testing.B) {
	var hooks container.Hooks[int]
	hooks.Add(1)
	for b.Loop() {
		hooks.List()
	}
}
