package check

import (
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/vertigo/vertigo/test/consistency/control"
)

var (
	entityCounter = &model{"counter", count{}, stepCounter, unknownAtOnce}
	sharedCounter = &model{"shared counter", count{}, stepCounter, unknownAtOnce}
	mapEntry      = &model{"map entry", entry{}, stepEntry, unknownIfSeen}
	itemEntry     = &model{"item", entry{}, stepEntry, unknownIfSeen}
	lock          = &model{"lock", int64(0), stepLock, unknownAtOnce}
)

// count is a counter's state. Additions of unknown outcome are all alike, so it only counts those that have begun,
// and lets one take effect when an answer needs it.
type count struct {
	value, adds int64
	swap        bool // a swap of unknown outcome expects this value; the counter never comes back to an earlier one
}

// reach lets calls of unknown outcome bring the counter to a value, and reports whether they can.
func (c *count) reach(value int64) bool {
	if c.swap && value > c.value {
		c.value, c.swap = c.value+1, false
	}
	needed := value - c.value
	c.value, c.adds = value, c.adds-needed
	return needed >= 0 && c.adds >= 0
}

// stepCounter relies on a swap expecting a value that an earlier answer had, or zero.
func stepCounter(state any, op *Op) (ok bool, next any) {
	c, got, expected := state.(count), op.Answer.Value, op.Call.N
	adds := op.Call.Action == control.Add || op.Call.Action == control.BlockingAdd || op.Call.Action == control.CounterAdd
	swaps := op.Call.Action == control.CounterSwap
	switch {
	case op.unknown() && adds:
		ok, c.adds = true, c.adds+1
	case op.unknown():
		ok, c.swap = true, c.swap || swaps && c.value == expected
	case adds:
		ok = c.reach(got - 1)
		c.value, c.swap = got, false
	case swaps && got == 1:
		ok = c.reach(expected)
		c.value, c.swap = expected+1, false
	case swaps:
		ok = c.value != expected || c.reach(expected+1)
	default:
		ok = c.reach(got)
	}
	return ok, c
}

// unknownAtOnce has each call of unknown outcome end as it begins, for a model that keeps such calls in its state.
func unknownAtOnce(ops []*Op) (prepared []porcupine.Operation) {
	for _, op := range ops {
		if op.unknown() {
			prepared = append(prepared, op.during(op.Began))
		} else {
			prepared = append(prepared, op.during(op.Ended))
		}
	}
	return prepared
}

// entry is the state of a map's key, or an item's stamp. Deletions of unknown outcome are counted as a counter's additions are.
type entry struct{ value, deletions int64 }

// shows reports whether the entry can have that value now.
func (e *entry) shows(value int64) bool {
	if value == 0 && e.value != 0 && e.deletions > 0 {
		e.value, e.deletions = 0, e.deletions-1
	}
	return e.value == value
}

// stepEntry is given a write of unknown outcome only if that took effect.
func stepEntry(state any, op *Op) (ok bool, next any) {
	e, found := state.(entry), op.Answer.Value
	switch op.Call.Action {
	case control.MapGet, control.GetItem, control.WatchItem:
		ok = e.shows(found)
	case control.MapPut:
		ok, e.value = true, op.Call.ID
	case control.MapUpdate, control.PutItem:
		ok = op.unknown() || e.shows(found)
		e.value = op.Call.ID
	case control.MapPutIfAbsent:
		ok = e.shows(found)
		if found == 0 {
			e.value = op.Call.ID
		}
	case control.MapDelete, control.DeleteItem:
		ok = op.unknown() || op.Call.Action == control.MapDelete || e.shows(found)
		if op.unknown() {
			e.deletions++
		} else {
			e.value = 0
		}
	}
	return ok, e
}

// unknownIfSeen settles the writes of unknown outcome, whose values are all different. One whose value an answer
// had took effect before the first such answer. No answer depends on any other, so that is left out.
func unknownIfSeen(ops []*Op) (prepared []porcupine.Operation) {
	firstSeen := map[int64]time.Duration{}
	for _, op := range ops {
		if at, seen := firstSeen[op.Answer.Value]; !op.unknown() && (!seen || op.Ended < at) {
			firstSeen[op.Answer.Value] = op.Ended
		}
	}
	for _, op := range ops {
		switch at, seen := firstSeen[op.Call.ID]; {
		case !op.unknown():
			prepared = append(prepared, op.during(op.Ended))
		case op.Call.Action == control.MapDelete || op.Call.Action == control.DeleteItem:
			prepared = append(prepared, op.during(op.Began))
		case seen && !op.Call.Action.IsRead():
			prepared = append(prepared, op.during(at))
		}
	}
	return prepared
}

// stepLock wants each token to be higher than the last.
func stepLock(last any, op *Op) (ok bool, next any) {
	if op.unknown() {
		return true, last
	}
	return op.Answer.Value > last.(int64), op.Answer.Value
}
