package endpoint

import (
	std "context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

func refuse(status int, format string, args ...any) error {
	return httpjson.Refuse(status, format, args...)
}

const (
	noHost  = "the service is not available at the moment"
	cutOff  = "the call was cut off, and may have taken effect"
	tooSlow = "there was no answer in time, and the call may have taken effect"
)

// cause has a fixed detail, because a handler may have wrapped the error in text of its own.
type cause struct {
	err    error
	status int
	detail string
}

// mistakes are the client's, unless a handler has returned them: then they are about a call of its own.
var mistakes = []cause{
	{entity.ErrInvalid, http.StatusBadRequest, "a key and an Idempotency-Key must each have 1 to 512 bytes"},
	{workflow.ErrNotFound, http.StatusNotFound, "there is no such run"},
	{entity.ErrPurged, http.StatusGone, "the Idempotency-Key was used before its entity was purged"},
	{entity.ErrIDReused, http.StatusUnprocessableEntity, "the Idempotency-Key, or the run's key, has been used with another body"},
	{eventbus.ErrTooLarge, http.StatusRequestEntityTooLarge, "the body is too large to be stored or passed on"},
}

// outages are in order, since one error may match several.
var outages = []cause{
	{eventbus.ErrFull, http.StatusServiceUnavailable, "the service is overloaded"},
	{eventbus.ErrNoHandlers, http.StatusServiceUnavailable, noHost},
	{std.DeadlineExceeded, http.StatusGatewayTimeout, tooSlow},
	{eventbus.ErrGone, http.StatusServiceUnavailable, cutOff},
	{entity.ErrNotCommitted, http.StatusServiceUnavailable, "the change could not be stored"},
	{storeclient.ErrUnknown, http.StatusServiceUnavailable, cutOff},
	{storeclient.ErrUnavailable, http.StatusServiceUnavailable, noHost},
	{core.ErrClosed, http.StatusServiceUnavailable, cutOff},
	{peers.ErrUnreachable, http.StatusServiceUnavailable, cutOff},
	{peers.ErrDisconnected, http.StatusServiceUnavailable, cutOff},
}

// explain returns what the client is told of an error, and logs one that it is told nothing of.
func (x *exchange) explain(err error) *httpjson.Problem {
	if errors.Is(err, entity.ErrInvalid) && !isDelivered(err) && x.lacksKey() {
		return x.logAndHide(fmt.Errorf("the route %q has no wildcard {key}: %w", x.r.Pattern, err))
	}
	known := problemOf(err)
	if known != nil {
		return known
	}
	if x.ctx.Err() != nil && errors.Is(err, std.Canceled) { // the client has left, or its server is stopping
		return httpjson.NewProblem(http.StatusServiceUnavailable, cutOff)
	}
	return x.logAndHide(err)
}

func (x *exchange) logAndHide(err error) *httpjson.Problem {
	x.owner.Logger().ErrorContext(x.ctx, "a request failed", "method", x.r.Method, "path", x.r.URL.EscapedPath(), "error", err)
	return httpjson.NewProblem(http.StatusInternalServerError, "")
}

// problemOf returns nil for an error that is the server's own business.
func problemOf(err error) *httpjson.Problem {
	own, _ := errors.AsType[*httpjson.Problem](err)
	if own != nil {
		return own
	}
	refusal := refusalOf(err)
	if refusal != nil {
		return refusal
	}
	causes := outages
	if !isDelivered(err) {
		causes = slices.Concat(mistakes, outages)
	}
	return problemAmong(causes, err)
}

// problemAmong returns that of the first cause that the error matches, or nil.
func problemAmong(causes []cause, err error) *httpjson.Problem {
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return httpjson.NewProblem(cause.status, cause.detail)
		}
	}
	return nil
}

// isDelivered reports whether a handler may have returned the error.
func isDelivered(err error) bool {
	call, _ := errors.AsType[*eventbus.Error](err)
	return call != nil && call.Delivered
}

// refusalOf returns nil unless the error has a Failure.
func refusalOf(err error) *httpjson.Problem {
	failure, _ := errors.AsType[*eventbus.Failure](err)
	if failure == nil {
		return nil
	}
	status := failure.Code
	if status < 400 || status > 599 {
		status = http.StatusUnprocessableEntity
	}
	p := httpjson.NewProblem(status, failure.Message)
	p.Code = new(failure.Code)
	return p
}
