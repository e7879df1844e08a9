package workflow

import (
	"cmp"
	std "context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// State is how far a run has got.
type State int

// The states.
const (
	// Running includes a run that waits, and one whose step is failing.
	Running State = iota
	// Parked is a run that cannot go on until its code or its step has been mended. It has lost nothing.
	Parked
	// Succeeded is a run whose function has returned no error.
	Succeeded
	// Failed is one whose function has returned an error, and whose undos have run.
	Failed
	// Cancelled is the same for a run that was cancelled, and has returned [ErrCancelled].
	Cancelled
)

// String returns the state's name in lower case.
func (s State) String() string {
	if s < Running || s > Cancelled {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"running", "parked", "succeeded", "failed", "cancelled"}[s]
}

// Status describes a run.
type Status struct {
	Key   string
	State State
	// Err is what the function has returned, or why the run is parked.
	Err error
	// Ended is zero until it has.
	Started, Ended time.Time
	// Steps are in the order in which they began.
	Steps []StepStatus
}

// StepStatus describes a step, a sleep, a wait, a send, a call or a child.
type StepStatus struct {
	Name string
	// Done says that it has its result, which may be an error.
	Done bool
	// Attempts counts its tries that have ended, but for those that a crash or a stop cut short, and one that is under way.
	Attempts int
	// Err is its result, or else the error of its last try.
	Err            error
	Started, Ended time.Time
}

const (
	// reportTimeout bounds the wait for what only a run's host knows.
	reportTimeout = 2 * time.Second
	// maxStuckLooks is for how many of a run's open calls the receiver's failures are read.
	maxStuckLooks = 100
)

// Status describes the run, with all its steps. It needs no host.
func (w Workflow[In, Out]) Status(ctx std.Context, key string) (Status, error) {
	var status Status
	err := w.definition().call(ctx, key, func(c *caller) error {
		var err error
		status, err = c.status()
		return err
	})
	return status, err
}

func (c *caller) status() (Status, error) {
	run, err := c.readRun()
	if err != nil {
		return Status{}, err
	}
	if !exists(run) {
		return Status{}, errNoRun
	}
	var underWay []*storev1.Entry
	if run.GetActive() {
		report, _ := c.def.report.Request(c.ctx, c.key, struct{}{}, eventbus.Timeout(reportTimeout)) // without a host, none is
		underWay = report.GetRunning()
	}
	steps, err := c.readSteps(run, underWay)
	if err != nil {
		return Status{}, err
	}
	return Status{c.key, stateOf(run.GetState()), restoreError(run.GetError()), timeOf(run.GetStarted()), timeOf(run.GetEnded()), steps}, nil
}

// readSteps merges the journal with the tries that were under way before it was read.
func (c *caller) readSteps(run *storev1.Run, underWay []*storev1.Entry) ([]StepStatus, error) {
	var steps []StepStatus
	var sent []*storev1.Step
	byPlace := map[string]int{}
	note := func(e *storev1.Entry) {
		place := string(e.GetStep().GetPlace())
		at, known := byPlace[place]
		if !known {
			at = len(steps)
			byPlace[place] = at
			steps = append(steps, StepStatus{Name: string(e.GetStep().GetName()), Started: timeOf(e.GetStarted())})
		}
		s := &steps[at]
		if s.Done {
			return
		}
		s.Attempts = max(s.Attempts, int(e.GetAttempts()))
		if e.GetError() != nil {
			s.Err = restoreError(e.GetError())
		}
		if e.GetEvent() == storev1.Entry_EVENT_ENDED {
			s.Done, s.Ended = true, timeOf(e.GetAt())
		}
	}
	var failures []*storev1.Entry
	err := c.scan(storage.Journals, func(found storage.Entry) error {
		sort, _ := records.ParseJournalItem(found.Key.Item)
		if sort == records.MailItem {
			return nil
		}
		entry, err := records.DecodeEntry(found.Value)
		switch {
		case err != nil || entry.GetStep() == nil:
		case sort == records.FailingItem:
			failures = append(failures, entry)
		default:
			note(entry)
			if entry.GetEvent() == storev1.Entry_EVENT_BEGUN && entry.GetStep().GetTarget() != "" {
				sent = append(sent, entry.GetStep())
			}
		}
		return err
	})
	if !hasEnded(run.GetState()) {
		for _, entry := range slices.Concat(failures, underWay) {
			note(entry)
		}
	}
	sent = slices.DeleteFunc(sent, func(step *storev1.Step) bool { return steps[byPlace[string(step.GetPlace())]].Done })
	for _, step := range sent[:min(len(sent), maxStuckLooks)] {
		stuck, readErr := c.readStuck(step)
		err = cmp.Or(err, readErr)
		if stuck != nil {
			s := &steps[byPlace[string(step.GetPlace())]]
			s.Attempts = int(stuck.GetAttempts())
			s.Err = fmt.Errorf("the call to %s is a stuck delivery: %s", step.GetTarget(), stuck.GetError())
		}
	}
	slices.SortStableFunc(steps, func(a, b StepStatus) int { return a.Started.Compare(b.Started) })
	return steps, err
}

// List yields the runs that are in a state, newest first and without their Steps. It needs no host. A run that changes
// its state meanwhile may be left out. An error is the last that it yields.
func (w Workflow[In, Out]) List(ctx std.Context, state State) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		d := w.definition()
		err := d.list(ctx, state, func(s Status) bool { return yield(s, nil) })
		if err != nil {
			yield(Status{}, d.describe("", err))
		}
	}
}

func (d *definition) list(ctx std.Context, state State, yield func(Status) bool) error {
	from, err := core.From(ctx)
	switch {
	case err != nil:
		return err
	case d.err != nil:
		return d.err
	case state < Running || state > Cancelled:
		return fmt.Errorf("%v is not a state of a run", state)
	}
	client, err := currentStore(ctx, from.Runtime())
	if err != nil {
		return err
	}
	for found, err := range client.Range(ctx, records.RunsIn(d.kind.Name(), storev1.RunState(state+1))) {
		var summary *storev1.RunSummary
		if err == nil {
			summary, err = records.DecodeRunSummary(found.Value)
		}
		if err != nil {
			return err
		}
		key, started := records.ParseListed(found.Key)
		if state == Parked {
			from.Runtime().NoteListed(core.Parked{Kind: d.kind.Name(), Key: key})
		}
		if !yield(Status{key, state, restoreError(summary.GetError()), timeOf(started), timeOf(summary.GetEnded()), nil}) {
			break
		}
	}
	return nil
}

// currentStore returns the runtime's, whose reads see all that any node has committed so far.
func currentStore(ctx std.Context, rt *core.Runtime) (*storeclient.Client, error) {
	client, err := storeclient.Of(ctx, rt)
	if err != nil {
		return nil, err
	}
	return client, client.CatchUp(ctx)
}

func stateOf(stored storev1.RunState) State { return State(stored - 1) }

func timeOf(stored int64) time.Time {
	if stored == 0 {
		return time.Time{}
	}
	return time.Unix(0, stored).UTC()
}
