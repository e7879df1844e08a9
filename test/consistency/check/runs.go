package check

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/errands"
)

// Runs compares the history's calls of workflows with how their runs have ended.
func Runs(history []Op, books errands.Books) error {
	err := books.Check()
	started := map[string]time.Duration{} // when a Start first returned; the history is in that order
	for _, op := range history {
		key := op.Call.Key
		end := books.Reports[key].Ending
		at, isStarted := started[key]
		var fault string
		switch {
		case op.Call.Action == control.AwaitRun && op.Answer.GaveUp:
			fault = "it gave up early: " + op.Answer.Error
		case op.Answer.Outcome != control.Done:
		case op.Call.Action == control.StartRun && end.Missing:
			fault = "the run is lost"
		case op.Call.Action == control.StartRun && !isStarted:
			started[key] = op.Ended
		case op.Call.Action != control.AwaitRun:
		case op.Answer.Ending.Missing && isStarted && at < op.Began:
			fault = "it did not find a run that had been started"
		case !op.Answer.Ending.Missing && *op.Answer.Ending != end:
			fault = fmt.Sprintf("it gave %+v, and the run has ended with %+v", *op.Answer.Ending, end)
		}
		if fault != "" {
			err = errors.Join(err, fmt.Errorf("run %s, %v: %s", key, &op, fault))
		}
	}
	return err
}
