package container

import (
	"math/rand/v2"
	"testing"
)

func TestAGoroutineMapAgreesWithAMapWhenIDsShareSlots(t *testing.T) {
	got, want := new(GoroutineMap[int]), map[int64]int{}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() int64 { return random.Int64N(2) + random.Int64N(4)*int64(len(got.slots)) }
	for step := 1; step < 10_000; step++ {
		id := pick()
		if random.IntN(2) == 0 {
			got.Store(id, new(GoroutineEntry[int]), step)
			want[id] = step
		} else {
			got.Delete(id)
			delete(want, id)
		}
		id = pick()
		if got.Load(id) != want[id] {
			t.Fatalf("step %d: goroutine %d has %d, not %d", step, id, got.Load(id), want[id])
		}
	}
}
