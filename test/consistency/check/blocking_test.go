package check

import (
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/control"
)

func TestARequestIsAnsweredOrFailsAndIsHandledAtMostOnce(t *testing.T) {
	type books struct {
		history   []Op
		handlings []control.Handling
	}
	judge := func(spoil func(*books)) error {
		b := books{
			history: []Op{
				done(1, control.Block, 1), op(3, 4, control.Block, control.Failed, 0),
				op(5, 6, control.Block, control.Unknown, 0), op(7, 8, control.Greet, control.Unknown, 0),
			},
			handlings: []control.Handling{{ID: 1, Node: "a"}, {ID: 5, Node: "b"}},
		}
		b.history[0].Answer.Node = "a"
		for i := 1; i < len(b.history); i++ {
			b.history[i].Answer.Error = "gone"
		}
		spoil(&b)
		return Requests(b.history, b.handlings)
	}
	handled := func(id int64) func(*books) {
		return func(b *books) { b.handlings = append(b.handlings, control.Handling{ID: id, Node: "a"}) }
	}
	testutil.OK(t, judge(func(*books) {}))
	testutil.OK(t, judge(handled(7)))
	testutil.Says(t, judge(handled(1)), "handled twice")
	testutil.Says(t, judge(handled(5)), "handled twice")
	testutil.Says(t, judge(handled(3)), "not delivered")
	testutil.Says(t, judge(handled(9)), "nobody made")
	testutil.Says(t, judge(func(b *books) { b.handlings[1].Overlaps = true }), "another of its instance")
	testutil.Says(t, judge(func(b *books) { b.handlings = b.handlings[1:] }), "did not handle it")
	testutil.Says(t, judge(func(b *books) { b.history[0].Answer.Node = "b" }), "did not handle it")
	testutil.Says(t, judge(func(b *books) { b.history[0].Answer.Value = 5 }), "another call's answer")
	testutil.Says(t, judge(func(b *books) { b.history[2].Answer.Error = "" }), "neither an answer nor an error")
}

func TestLoopsMustHaveBeenAdded(t *testing.T) {
	plain := []control.Handling{{ID: 1}}
	added := []control.Handling{{ID: 2, Added: 3}, {ID: 3, Added: 1}}
	testutil.Equal(t, MostAdded(added), 3)
	testutil.OK(t, LoopsAdded(added, added))
	testutil.Says(t, LoopsAdded(nil, nil), "no loop was ever added")
	testutil.Says(t, LoopsAdded(plain, added), "no loop was ever added")
	testutil.Says(t, LoopsAdded(added, plain), "no bystander")
}

func TestABlockingTurnIsAloneOnItsKey(t *testing.T) {
	history := []Op{done(1, control.BlockingAdd, 1), done(3, control.BlockingRead, 1)}
	testutil.OK(t, BlockingTurns(history, []control.Handling{{ID: 1, Node: "a"}, {ID: 1, Node: "b"}}))
	testutil.Says(t, BlockingTurns(history, []control.Handling{{ID: 1, Overlaps: true}}), "another of its key")
	testutil.Says(t, BlockingTurns(history, nil), "has had no turn")
	history[0].Answer.Outcome = control.Unknown
	testutil.Says(t, BlockingTurns(history, []control.Handling{{ID: 1}}), "never done")
}

func TestABlockingTurnCountsOnce(t *testing.T) {
	judge := func(read int64) error {
		history := []Op{done(1, control.BlockingAdd, 1), done(3, control.BlockingAdd, 2), done(5, control.BlockingRead, read)}
		return Linearizable(history, testutil.Patience, t.TempDir())
	}
	testutil.OK(t, judge(2))
	testutil.Is(t, judge(1), ErrNotLinearizable)
	testutil.Is(t, judge(3), ErrNotLinearizable)
}

func TestACloseMustLeaveNothing(t *testing.T) {
	testutil.OK(t, Footprint(control.Footprint{Open: control.Usage{Heap: 10 * maxHeapLeft}, Closed: control.Usage{Heap: maxHeapLeft}}))
	testutil.Says(t, Footprint(control.Footprint{Left: "goroutine 7"}), "goroutine 7")
	testutil.Says(t, Footprint(control.Footprint{Closed: control.Usage{Heap: maxHeapLeft + 1}}), "bytes of heap")
}
