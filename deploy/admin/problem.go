package admin

import (
	std "context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// problem is an error as RFC 9457 has it.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`

	allow string // the methods, for a 405
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) error {
	return &problem{Status: status, Detail: fmt.Sprintf(format, args...)}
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
	{http.StatusConflict, []error{entity.ErrSchema, entity.ErrPurged}},
	{http.StatusGatewayTimeout, []error{std.DeadlineExceeded}},
	{http.StatusServiceUnavailable, []error{
		eventbus.ErrNoHandlers, eventbus.ErrFull, eventbus.ErrGone, entity.ErrNotCommitted, core.ErrClosed, std.Canceled,
		storeclient.ErrUnavailable, storeclient.ErrUnknown, storeclient.ErrLeaseLost, storeclient.ErrOlderNode,
		storage.ErrRefused, peers.ErrDisconnected, peers.ErrUnreachable,
	}},
}

func statusOf(err error) int {
	known, _ := errors.AsType[*problem](err)
	if known != nil {
		return known.Status
	}
	for _, s := range statuses {
		if slices.ContainsFunc(s.causes, func(cause error) bool { return errors.Is(err, cause) }) {
			return s.status
		}
	}
	return http.StatusInternalServerError
}

// orConflict is for the error of a write whose refusals match nothing, such as those of a host's Intercept.
func orConflict(err error) error {
	if err == nil || statusOf(err) != http.StatusInternalServerError || errors.Is(err, storage.ErrDamaged) {
		return err
	}
	return refuse(http.StatusConflict, "%v", err)
}

// writeProblem gives the text of any error, since that is what an operator has come for.
func writeProblem(w http.ResponseWriter, err error) {
	status := statusOf(err)
	known, _ := errors.AsType[*problem](err)
	if known != nil && known.allow != "" {
		w.Header().Set("Allow", known.allow)
	}
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem{Title: http.StatusText(status), Status: status, Detail: err.Error()}) // the client may have gone
}
