package admin

import (
	std "context"
	"errors"
	"net/http"
	"slices"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

func refuse(status int, format string, args ...any) error {
	return httpjson.Refuse(status, format, args...)
}

// statuses has the first match win.
var statuses = []struct {
	status int
	causes []error
}{
	{http.StatusPreconditionFailed, []error{repair.ErrStale}},
	{http.StatusUnprocessableEntity, []error{repair.ErrMisfit, eventbus.ErrType}},
	{http.StatusRequestEntityTooLarge, []error{eventbus.ErrTooLarge}},
	{http.StatusBadRequest, []error{entity.ErrInvalid}},
	{http.StatusNotFound, []error{workflow.ErrNotFound, entity.ErrNoStore}},
	{http.StatusConflict, []error{entity.ErrSchema, entity.ErrPurged, repair.ErrNotNow, repair.ErrFeedHosted}},
	{http.StatusGatewayTimeout, []error{std.DeadlineExceeded}},
	{http.StatusServiceUnavailable, []error{
		eventbus.ErrNoHandlers, eventbus.ErrFull, eventbus.ErrGone, entity.ErrNotCommitted, core.ErrClosed, std.Canceled,
		storeclient.ErrUnavailable, storeclient.ErrUnknown, storeclient.ErrLeaseLost, storeclient.ErrOlderNode,
		storage.ErrRefused, peers.ErrDisconnected, peers.ErrUnreachable,
	}},
}

func statusOf(err error) int {
	known, _ := errors.AsType[*httpjson.Problem](err)
	if known != nil {
		return known.Status
	}
	_, isRefusal := errors.AsType[*eventbus.Failure](err) // such as that of a host's Intercept
	if isRefusal {
		return http.StatusConflict
	}
	for _, s := range statuses {
		if slices.ContainsFunc(s.causes, func(cause error) bool { return errors.Is(err, cause) }) {
			return s.status
		}
	}
	return http.StatusInternalServerError
}
