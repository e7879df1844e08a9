package admin

import (
	"encoding/binary"
	"encoding/json"
	"net/http"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const maxReason = 1000

// runLists names the lists of a workflow's runs, by their shard. A run that is failing is also among those that are running.
var runLists = [...]string{
	storev1.RunState_RUN_STATE_RUNNING:   "running",
	storev1.RunState_RUN_STATE_PARKED:    "parked",
	storev1.RunState_RUN_STATE_SUCCEEDED: "succeeded",
	storev1.RunState_RUN_STATE_FAILED:    "failed",
	storev1.RunState_RUN_STATE_CANCELLED: "cancelled",
	storev1.RunState_RUN_STATE_FAILING:   "failing",
}

type runSummary struct {
	keyView
	State   string `json:"state"`
	Started string `json:"started"`
	Ended   string `json:"ended,omitempty"`
	Error   string `json:"error,omitempty"`
}

type listedRun struct {
	runSummary
	Step       string `json:"step,omitempty"`
	Attempts   uint32 `json:"attempts,omitempty"`
	Unreadable string `json:"unreadable,omitempty"`
}

type runView struct {
	Workflow string `json:"workflow"`
	runSummary
	Input       json.RawMessage   `json:"input,omitempty"`
	InputBytes  []byte            `json:"inputBase64,omitempty"`
	Result      json.RawMessage   `json:"result,omitempty"`
	ResultBytes []byte            `json:"resultBase64,omitempty"`
	Steps       []json.RawMessage `json:"steps"`
	More        map[string]string `json:"more,omitempty"`
}

type stepView struct {
	Name     string `json:"name"`
	Done     bool   `json:"done"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty"`
	Started  string `json:"started,omitempty"`
	Ended    string `json:"ended,omitempty"`
}

// workflow is good for the calls that need no types.
func (c *call) workflow() workflow.Workflow[json.RawMessage, json.RawMessage] {
	return workflow.New[json.RawMessage, json.RawMessage](c.values["workflow"])
}

func (c *call) listRuns(p *page) error {
	asked := c.query.Get("state")
	var ranges []storage.Range
	for state := storev1.RunState_RUN_STATE_RUNNING; int(state) < len(runLists); state++ {
		if asked == runLists[state] || asked == "" && state != storev1.RunState_RUN_STATE_FAILING {
			ranges = append(ranges, records.RunsIn(c.kind, state))
		}
	}
	if ranges == nil {
		return refuse(http.StatusBadRequest, "state must be one of %q", runLists[1:])
	}
	return fillStored(p, c.scan(p.after, ranges...), func(entry storage.Entry) (any, error) {
		key, started := records.ParseListed(entry.Key)
		stored, damage := records.DecodeRunSummary(entry.Value)
		summary := runSummary{viewKey(key), runLists[entry.Key.Shard], nanosText(started), nanosText(stored.GetEnded()), string(stored.GetError().GetText())}
		return listedRun{summary, string(stored.GetStep()), stored.GetAttempts(), textOf(damage)}, nil
	})
}

func (c *call) showRun() error {
	status, err := c.workflow().Status(c.ctx, c.key)
	if err != nil {
		return err
	}
	record, err := c.store.Get(c.ctx, c.location().Entity())
	if err != nil {
		return err
	}
	run, err := records.DecodeRun(record)
	if err != nil {
		return err
	}
	steps := firstPage()
	err = fillSteps(steps, status.Steps)
	if err != nil {
		return err
	}
	view := runView{
		Workflow:   c.values["workflow"],
		runSummary: runSummary{viewKey(c.key), status.State.String(), timeText(status.Started), timeText(status.Ended), textOf(status.Err)},
		Steps:      steps.items,
	}
	view.Input, view.InputBytes = splitValue(run.GetInput().GetEncoding(), run.GetInput().GetData())
	view.Result, view.ResultBytes = splitValue(run.GetResult().GetEncoding(), run.GetResult().GetData())
	if steps.hasMore {
		view.More = map[string]string{"steps": steps.cursor()}
	}
	return c.reply(view)
}

func (c *call) listSteps(p *page) error {
	status, err := c.workflow().Status(c.ctx, c.key)
	if err != nil {
		return err
	}
	return fillSteps(p, status.Steps)
}

func fillSteps(p *page, steps []workflow.StepStatus) error {
	position := func(i int) string { return string(binary.BigEndian.AppendUint32(nil, uint32(i))) }
	return fillSorted(p, steps, position, func(s workflow.StepStatus) (any, error) {
		return stepView{s.Name, s.Done, s.Attempts, textOf(s.Err), timeText(s.Started), timeText(s.Ended)}, nil
	})
}

func (c *call) retryRun() error { return c.replyState(c.workflow().Retry(c.ctx, c.key)) }

func (c *call) purgeRun() error { return c.replyDone(c.workflow().Purge(c.ctx, c.key)) }

func (c *call) cancelRun() error {
	reason := c.query.Get("reason")
	if len(reason) > maxReason {
		return refuse(http.StatusBadRequest, "the reason has %d bytes, and the limit is %d", len(reason), maxReason)
	}
	c.note("reason", reason)
	return c.replyState(c.workflow().Cancel(c.ctx, c.key, reason))
}

// replyState answers a write to a run, unless that has failed, with the state that the run is now in.
func (c *call) replyState(err error) error {
	if err != nil {
		return err
	}
	status, err := c.workflow().Status(c.ctx, c.key)
	if err != nil {
		return c.replyDone(nil) // the write stands, though it cannot be read back
	}
	return c.reply(map[string]string{"state": status.State.String()})
}
