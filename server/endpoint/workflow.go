package endpoint

import (
	"cmp"
	std "context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/packet"
)

// Workflow returns a handler for the path's run. POST starts it with the body, and answers 202 once it is stored. That
// is safe to repeat, with no Idempotency-Key. GET describes it:
//
//	{"state": "succeeded", "started": "2027-01-01T09:00:00Z", "ended": "2027-01-01T09:00:02Z", "result": 42}
//
// The state is as [workflow.State.String] gives it. A run that has failed has an "error" in place of a result: a problem,
// with the code and message of an *eventbus.Failure, and nothing of any other error.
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
	case workflow.Failed:
		report.Error = cmp.Or(refusalOf(status.Err), httpjson.NewProblem(http.StatusInternalServerError, ""))
	default:
	}
	if err != nil {
		return err
	}
	return writeReply(x, http.StatusOK, &report)
}

func resultOf[In, Out any](ctx std.Context, w workflow.Workflow[In, Out], key string) ([]byte, error) {
	out, err := w.Await(ctx, key)
	if err != nil {
		return nil, err
	}
	return encode(&out)
}
