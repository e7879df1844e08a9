// Package check judges the history of a consistency test.
//
// A call of unknown outcome may take effect at any later time, or never. Left open, each would double the orders
// that Porcupine has to try. So each model accounts for such calls in its own way, and accepts the same histories.
package check

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/vertigo/vertigo/test/consistency/control"
)

var (
	// ErrNotLinearizable means that no order of a key's calls explains their answers.
	ErrNotLinearizable = errors.New("is not linearizable")
	// ErrUndecided means that the search for an order ran out of time, which is no pass.
	ErrUndecided = errors.New("could not be checked in time")
)

// Op is a call and its last answer. The times are by one clock, before the first try and after the last.
type Op struct {
	Began, Ended time.Duration
	Via          string // the node of the last try
	Call         control.Call
	Answer       control.Answer
}

func (op *Op) unknown() bool { return op.Answer.Outcome == control.Unknown }

// during is the call as Porcupine takes it, if it took effect by then.
func (op *Op) during(until time.Duration) porcupine.Operation {
	return porcupine.Operation{Input: op, Call: int64(op.Began), Return: int64(max(op.Began, until))}
}

// model is the rules of one sort of key.
type model struct {
	name    string
	initial any
	step    func(state any, op *Op) (ok bool, next any)
	prepare func([]*Op) []porcupine.Operation // is given no call that failed
}

var models = map[control.Action]*model{
	control.Add: entityCounter, control.Read: entityCounter, control.Get: entityCounter,
	control.BlockingAdd: entityCounter, control.BlockingRead: entityCounter,
	control.PutItem: itemEntry, control.DeleteItem: itemEntry, control.GetItem: itemEntry, control.WatchItem: itemEntry,
	control.CounterAdd: sharedCounter, control.CounterGet: sharedCounter, control.CounterSwap: sharedCounter,
	control.MapGet: mapEntry, control.MapPut: mapEntry, control.MapPutIfAbsent: mapEntry, control.MapUpdate: mapEntry,
	control.MapDelete: mapEntry,
	control.Lock:      lock,
}

// Linearizable checks each counter, item, map entry and lock, for up to limit each. It draws those that fail in dir.
func Linearizable(history []Op, limit time.Duration, dir string) (err error) {
	byKey := map[string][]*Op{}
	for i := range history {
		op := &history[i]
		if m := models[op.Call.Action]; m != nil && op.Answer.Outcome != control.Failed {
			byKey[m.name+" "+op.Call.Key] = append(byKey[m.name+" "+op.Call.Key], op)
		}
		if op.Answer.Shared {
			err = errors.Join(err, fmt.Errorf("lock %s was granted again while call %d held it under a live lease", op.Call.Key, op.Call.ID))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		ops := byKey[key]
		if failed := models[ops[0].Call.Action].check(ops, limit, filepath.Join(dir, key+".html")); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s, with %d calls, %w", key, len(ops), failed))
		}
	}
	return err
}

func (m *model) rules() porcupine.Model {
	return porcupine.Model{
		Init:              func() any { return m.initial },
		Step:              func(state, op, _ any) (bool, any) { return m.step(state, op.(*Op)) },
		DescribeOperation: func(op, _ any) string { return op.(*Op).String() },
	}
}

func (m *model) check(ops []*Op, limit time.Duration, drawing string) error {
	rules, prepared := m.rules(), m.prepare(ops)
	switch porcupine.CheckOperationsTimeout(rules, prepared, limit) {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return ErrUndecided
	}
	assignRows(prepared)
	_, info := porcupine.CheckOperationsVerbose(rules, prepared, limit)
	return errors.Join(fmt.Errorf("%w: %s", ErrNotLinearizable, firstUnexplained(prepared, info)), porcupine.VisualizePath(rules, info, drawing))
}

// assignRows gives calls that overlap different rows of the drawing.
func assignRows(ops []porcupine.Operation) {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	var busyUntil []int64
	for i := range ops {
		row := slices.IndexFunc(busyUntil, func(until int64) bool { return until < ops[i].Call })
		if row < 0 {
			row, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		ops[i].ClientId, busyUntil[row] = row, ops[i].Return
	}
}

// firstUnexplained describes the call that ended first of those that the longest legal order leaves out.
func firstUnexplained(ops []porcupine.Operation, info porcupine.LinearizationInfo) string {
	var longest []int
	for _, order := range slices.Concat(info.PartialLinearizations()...) {
		if len(order) > len(longest) {
			longest = order
		}
	}
	ordered := make([]bool, len(ops))
	for _, i := range longest {
		ordered[i] = true
	}
	var first *porcupine.Operation
	for i := range ops {
		if !ordered[i] && (first == nil || ops[i].Return < first.Return) {
			first = &ops[i]
		}
	}
	return fmt.Sprint("no order explains ", first.Input)
}

func (op *Op) String() string {
	return fmt.Sprintf("call %d, %s via %s from %.3f s to %.3f s: %s, %d",
		op.Call.ID, op.Call.Action, op.Via, op.Began.Seconds(), op.Ended.Seconds(), op.Answer.Outcome, op.Answer.Value)
}
