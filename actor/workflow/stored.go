package workflow

import (
	std "context"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// What the store has of a run is read here, with no help from its host.

const (
	running = storev1.RunState_RUN_STATE_RUNNING
	parked  = storev1.RunState_RUN_STATE_PARKED
	failing = storev1.RunState_RUN_STATE_FAILING
)

func exists(run *storev1.Run) bool {
	return run.GetState() != storev1.RunState_RUN_STATE_UNSPECIFIED && !run.GetPurging()
}

func hasEnded(state storev1.RunState) bool { return state > parked }

func reportOf(run *storev1.Run) *storev1.RunReport {
	if !exists(run) {
		return new(storev1.RunReport)
	}
	return &storev1.RunReport{State: run.GetState(), Result: run.GetResult(), Error: run.GetError()}
}

// readRun returns the run as it is stored, or as it will be once a start that is in its inbox has had its turn.
func (c *caller) readRun() (*storev1.Run, error) {
	client, err := currentStore(c.ctx, c.from.Runtime())
	if err != nil {
		return nil, err
	}
	at := records.At(c.def.kind.Name(), c.key)
	read := func() (*storev1.Run, error) {
		record, err := client.Get(c.ctx, at.Entity())
		if err != nil {
			return nil, err
		}
		return records.DecodeRun(record)
	}
	run, err := read()
	if err != nil || exists(run) {
		return run, err
	}
	coming, err := findStart(c.ctx, client, at)
	if err != nil || coming != nil {
		return coming, err
	}
	return read() // the start may have left the inbox in between
}

// findStart returns the run that the first start in an inbox will make, or nil.
func findStart(ctx std.Context, client *storeclient.Client, at records.Location) (*storev1.Run, error) {
	message, sent, err := findSend(ctx, client, at, startMethod, math.MaxInt64)
	if message == nil {
		return nil, err
	}
	start := new(storev1.RunStart)
	err = proto.Unmarshal(message.GetBody(), start)
	if err != nil {
		return nil, fmt.Errorf("%w: the run's start is damaged: %w", entity.ErrSchema, err)
	}
	return &storev1.Run{State: running, Identity: start.GetIdentity(), Started: sent}, nil
}

// findSend returns the first send of a method in an inbox that was stored by a time, or nil.
func findSend(ctx std.Context, client *storeclient.Client, at records.Location, method string, by int64) (_ *storev1.Message, sent int64, _ error) {
	for found, err := range client.Range(ctx, at.All(storage.Inboxes)) {
		if err != nil {
			return nil, 0, err
		}
		sent = int64(records.TimeOf(found.Key.Item))
		message, err := records.DecodeMessage(found.Value)
		if err == nil && message.GetMethod() == method && sent <= by { // what cannot be read has no turn
			return message, sent, nil
		}
	}
	return nil, 0, nil
}

// readStuck returns the failure of a Call's or a Child's message in its receiver's inbox, or nil.
func (c *caller) readStuck(step *storev1.Step) (*storev1.Stuck, error) {
	client, err := storeclient.Of(c.ctx, c.from.Runtime())
	if err != nil {
		return nil, err
	}
	address := step.GetTarget()
	if step.GetSort() == storev1.Step_SORT_CHILD {
		address = records.WorkflowPrefix + address + "." + startMethod
	}
	sender := records.At(c.def.kind.Name(), c.key).Sender()
	for dot := range len(address) { // a kind's name may have dots too
		if address[dot] != '.' {
			continue
		}
		for found, err := range client.Range(c.ctx, records.At(address[:dot], string(step.GetKey())).All(storage.Stuck)) {
			if err != nil {
				return nil, err
			}
			stuck, _ := records.DecodeStuck(found.Value) // a damaged one is of no method
			if records.SenderOf(records.StuckItem(found.Key)) == sender && stuck.GetMethod() == address[dot+1:] {
				return stuck, nil
			}
		}
	}
	return nil, nil
}

// scan calls visit with each of the run's records in a table, up to its first error.
func (c *caller) scan(table storage.Table, visit func(storage.Entry) error) error {
	client, err := storeclient.Of(c.ctx, c.from.Runtime())
	if err != nil {
		return err
	}
	return scan(c.ctx, client, records.At(c.def.kind.Name(), c.key).All(table), visit)
}

func scan(ctx std.Context, client *storeclient.Client, all storage.Range, visit func(storage.Entry) error) error {
	for found, err := range client.Range(ctx, all) {
		if err == nil {
			err = visit(found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
