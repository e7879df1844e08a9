package main

import (
	"os"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
)

func TestAHistoryMustBeWholeAndHaveEveryLoad(t *testing.T) {
	h := testutil.Must(openHistory(t.TempDir()))
	defer func() { testutil.OK(t, h.close()) }()
	record := func(action control.Action, outcome control.Outcome, value int64) {
		h.record(check.Op{Call: control.Call{Action: action, Key: "k"}, Answer: control.Answer{Outcome: outcome, Value: value}})
	}
	for _, action := range []control.Action{control.Add, control.MapPut, control.CounterAdd, control.Lock, control.Note, control.Order,
		control.StartRun, control.ListItems, control.BlockingAdd} {
		record(action, control.Done, 1)
	}
	record(control.Block, control.Failed, 0)
	testutil.Says(t, h.judge(), "no call of blocking handlers was done")

	record(control.Block, control.Done, 0)
	testutil.OK(t, h.judge())
	testutil.Equal(t, h.total(blockingHandlers), totals{done: 1, failed: 1})

	record(control.BlockingRead, control.Done, 2)
	testutil.Is(t, h.judge(), check.ErrNotLinearizable)

	testutil.OK(t, os.Truncate(h.path(blockingTurns), 0))
	testutil.Says(t, h.judge(), "has 0 calls")
}
