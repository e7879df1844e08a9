package endpoint

import (
	"cmp"
	std "context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/packet"
)

// Workflow returns a handler for the path's run. POST starts it with the body, and answers 202 once it is stored. That
// is safe to repeat, with no Idempotency-Key. GET describes it:
//
//	{"state": "succeeded", "started": "2027-01-01T09:00:00Z", "ended": "2027-01-01T09:00:02Z", "result": 42}
//
// The state is as [workflow.State.String] gives it. A run that has failed or was cancelled has an "error" in place of a
// result. That is a problem, with the code and message of an *eventbus.Failure, or else with a fixed detail:
//
//	404  workflow.ErrNotFound
//	409  workflow.ErrCancelled
//	422  entity.ErrIDReused
//	504  eventbus.ErrTimeout
//	500  Any other error, whose text goes only to the runtime's log.
func Workflow[In, Out any](ctx std.Context, w workflow.Workflow[In, Out]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		err := x.allow(http.MethodGet, http.MethodHead, http.MethodPost)
		if err != nil {
			return err
		}
		if x.isRead() {
			return showRun(x, w)
		}
		return startRun(x, w)
	})
}

func startRun[In, Out any](x *exchange, w workflow.Workflow[In, Out]) error {
	in, err := readBody[In](x)
	if err != nil {
		return err
	}
	err = w.Start(x.ctx, x.key(), in)
	if err != nil {
		return err
	}
	asked, err := url.ParseRequestURI(x.r.RequestURI) // r.URL may have lost a prefix
	if err == nil {
		x.w.Header().Set("Location", asked.EscapedPath())
	}
	return writeReply(x, http.StatusAccepted, &struct{}{})
}

type runReport struct {
	State   string            `json:"state"`
	Started time.Time         `json:"started,omitzero"`
	Ended   time.Time         `json:"ended,omitzero"`
	Result  json.RawMessage   `json:"result,omitempty"`
	Error   *httpjson.Problem `json:"error,omitempty"`
}

func showRun[In, Out any](x *exchange, w workflow.Workflow[In, Out]) error {
	ctx, cancel := std.WithTimeout(x.ctx, packet.DefaultTimeout)
	defer cancel()
	status, err := w.Status(ctx, x.key())
	if err != nil {
		return err
	}
	report := runReport{State: status.State.String(), Started: status.Started, Ended: status.Ended}
	switch status.State {
	case workflow.Succeeded:
		report.Result, err = resultOf(ctx, w, x.key())
	case workflow.Failed, workflow.Cancelled:
		report.Error = x.explainEnd(status.Err)
	default:
	}
	if err != nil {
		return err
	}
	return writeReply(x, http.StatusOK, &report)
}

// endings are the errors, other than a Failure, that keep their identity in a run's record.
var endings = []cause{
	{workflow.ErrCancelled, http.StatusConflict, "the run, or one that it waited for, was cancelled"},
	{eventbus.ErrTimeout, http.StatusGatewayTimeout, "the run timed out while it waited for a signal or a step"},
	{entity.ErrIDReused, http.StatusUnprocessableEntity, "the run used a key or an ID that other work already has"},
	{workflow.ErrNotFound, http.StatusNotFound, "the run needed another run, which was not found"},
}

// explainEnd is explain for the error with which a run has ended.
func (x *exchange) explainEnd(err error) *httpjson.Problem {
	known := cmp.Or(refusalOf(err), problemAmong(endings, err))
	if known != nil {
		return known
	}
	return x.logAndHide(fmt.Errorf("the run has failed: %w", err))
}

func resultOf[In, Out any](ctx std.Context, w workflow.Workflow[In, Out], key string) ([]byte, error) {
	out, err := w.Await(ctx, key)
	if err != nil {
		return nil, err
	}
	return encode(&out)
}
