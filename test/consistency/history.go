package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

// A load is the calls that are judged together.
type load string

// The loads that have rules beyond linearizability.
const (
	walletCalls      load = "wallets"
	choreCalls       load = "chores"
	workflowCalls    load = "workflows"
	itemCalls        load = "items"
	blockingHandlers load = "blocking handlers"
	blockingTurns    load = "blocking turns"
)

var loads = map[load][]control.Action{
	"counters":        {control.Add, control.Read, control.Get},
	"maps":            {control.MapGet, control.MapPut, control.MapPutIfAbsent, control.MapUpdate, control.MapDelete},
	"shared counters": {control.CounterAdd, control.CounterGet, control.CounterSwap},
	"locks":           {control.Lock},
	walletCalls:       {control.Transfer, control.Note, control.Remind, control.Statement, control.ListStuck},
	choreCalls:        {control.Order, control.ReadBooks},
	workflowCalls: {
		control.StartRun, control.SignalRun, control.CancelRun, control.RetryRun, control.AwaitRun, control.ReadRun, control.ListRuns,
	},
	itemCalls: {
		control.PutItem, control.DeleteItem, control.SpoilItem, control.GetItem, control.WatchItem, control.ListItems, control.ScanItems,
	},
	blockingHandlers: {control.Block, control.Greet},
	blockingTurns:    {control.BlockingAdd, control.BlockingRead},
}

func loadNames() []load { return slices.Sorted(maps.Keys(loads)) }

// readers has, for each write that can be read back, the call that does so.
var readers = map[control.Action]control.Action{
	control.Add: control.Read, control.CounterAdd: control.CounterGet, control.MapPut: control.MapGet, control.Lock: control.Lock,
	control.PutItem: control.GetItem, control.BlockingAdd: control.BlockingRead,
}

// history is the calls that have ended. Each load has a file, so that a long run holds only one load in memory, and
// only while that is judged. Any goroutine may use it.
type history struct {
	dir    string
	loadOf map[control.Action]load
	files  map[load]*linefile.File[check.Op]

	mu        sync.Mutex // orders the writes to the files too, so that those agree with the totals
	totals    map[load]totals
	readBacks map[control.Call]bool // a read of each key that may have been written
}

// totals counts calls by their outcome.
type totals struct{ done, failed, unknown int }

func (t totals) String() string {
	return fmt.Sprintf("%d calls done, %d failed and %d of unknown outcome", t.done, t.failed, t.unknown)
}

func openHistory(dir string) (*history, error) {
	h := &history{
		dir: dir, loadOf: map[control.Action]load{}, files: map[load]*linefile.File[check.Op]{},
		totals: map[load]totals{}, readBacks: map[control.Call]bool{},
	}
	for l, actions := range loads {
		file, err := linefile.Open[check.Op](h.path(l))
		if err != nil {
			return nil, errors.Join(err, h.close())
		}
		h.files[l] = file
		for _, action := range actions {
			h.loadOf[action] = l
		}
	}
	return h, nil
}

func (h *history) path(l load) string {
	return filepath.Join(h.dir, "history-"+strings.ReplaceAll(string(l), " ", "-")+".jsonl")
}

func (h *history) record(op check.Op) {
	l, isKnown := h.loadOf[op.Call.Action]
	if !isKnown {
		panic("no load has the action " + op.Call.Action)
	}
	op.Answer.Lists = nil // it has every run, and its caller judges it
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[l].Append(op)
	sum := h.totals[l]
	switch op.Answer.Outcome {
	case control.Done:
		sum.done++
	case control.Failed:
		sum.failed++
	default:
		sum.unknown++
	}
	h.totals[l] = sum
	reader, isWrite := readers[op.Call.Action]
	if isWrite {
		h.readBacks[control.Call{Action: reader, Key: op.Call.Key}] = true
	}
}

// read returns a load's calls in the order in which they were recorded.
func (h *history) read(l load) ([]check.Op, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ops, err := linefile.Read[check.Op](h.path(l))
	sum := h.totals[l]
	if err == nil && len(ops) != sum.done+sum.failed+sum.unknown {
		err = fmt.Errorf("%s has %d calls, and there were %v", h.path(l), len(ops), sum)
	}
	return ops, err
}

func (h *history) total(l load) totals {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.totals[l]
}

// lastReads returns a call that reads each key that may have been written.
func (h *history) lastReads() []control.Call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.readBacks))
}

// judge checks each load for linearizability, and fails if one has done nothing.
func (h *history) judge() (err error) {
	for _, l := range loadNames() {
		ops, readErr := h.read(l)
		err = errors.Join(err, readErr, check.Linearizable(ops, waitLimit, h.dir))
		if h.total(l).done == 0 {
			err = errors.Join(err, fmt.Errorf("no call of %s was done", l))
		}
	}
	return err
}

func (h *history) close() (err error) {
	for _, file := range h.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
