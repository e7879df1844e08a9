package errands

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
)

// Ending is what an Await has said of a run.
type Ending struct {
	Missing bool `json:",omitempty"`
	Standing
	Out string `json:",omitempty"`
}

// Standing is what Await, Status and List all say of a run.
type Standing struct {
	State workflow.State
	Err   string `json:",omitempty"`
}

// Report is all that is stored of a run.
type Report struct {
	Status  Standing
	Ending  Ending
	Steps   map[string]bool // whether each has succeeded
	Effects map[string]int
}

// Await returns an error only if it has not learnt how the run ended.
func Await(ctx context.Context, key string) (Ending, error) {
	out, err := errand.Await(ctx, key)
	e := Ending{Standing: Standing{workflow.Succeeded, textOf(err)}, Out: out}
	failure, _ := errors.AsType[*eventbus.Failure](err)
	switch {
	case err == nil:
	case errors.Is(err, workflow.ErrNotFound):
		e = Ending{Missing: true}
	case errors.Is(err, workflow.ErrCancelled):
		e.State = workflow.Cancelled
	case failure != nil && *failure == *errPlanned:
		e.State = workflow.Failed
	default:
		return Ending{}, err
	}
	return e, nil
}

// Read awaits the run first.
func Read(ctx context.Context, key string) (Report, error) {
	ending, err := Await(ctx, key)
	if err != nil {
		return Report{}, err
	}
	status, err := errand.Status(ctx, key)
	if err != nil && (!ending.Missing || !errors.Is(err, workflow.ErrNotFound)) {
		return Report{}, err
	}
	if err == nil && ending.Missing {
		return Report{}, fmt.Errorf("Status finds %s, and Await does not", key) //nolint:staticcheck // it is the method's name
	}
	r := Report{Status: Standing{status.State, textOf(status.Err)}, Ending: ending, Steps: map[string]bool{}}
	for _, step := range status.Steps {
		r.Steps[step.Name] = step.Done && step.Err == nil
	}
	kept, err := look.Request(ctx, key, struct{}{})
	r.Effects = kept.Effects
	return r, err
}

// List returns each entry of each state's list, by key.
func List(ctx context.Context) (map[string][]Standing, error) {
	listed := map[string][]Standing{}
	for state := workflow.Running; state <= workflow.Cancelled; state++ {
		for status, err := range errand.List(ctx, state) {
			if err != nil {
				return nil, err
			}
			listed[status.Key] = append(listed[status.Key], Standing{status.State, textOf(status.Err)})
		}
	}
	return listed, nil
}

// IsBlamed reports whether the run is parked for the deaths of its nodes.
func (s Standing) IsBlamed() bool {
	return s.State == workflow.Parked && strings.Contains(s.Err, "the process has died")
}

// Retry has a parked run go on.
func Retry(ctx context.Context, key string) error { return errand.Retry(ctx, key) }
