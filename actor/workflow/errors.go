package workflow

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The causes of errors that are particular to workflows. Test for them with errors.Is.
var (
	// ErrCancelled means that the run has been cancelled.
	ErrCancelled = errors.New("the run was cancelled")
	// ErrNotFound means that a key has no run, or, for a signal, none that has not ended.
	ErrNotFound = errors.New("there is no such run")
)

func init() { packet.KeepIdentity(ErrCancelled, ErrNotFound) }

// recordError returns what is kept of an error, or nil for nil. It runs the error's methods, which may panic.
func recordError(err error) *storev1.Error {
	if err == nil {
		return nil
	}
	record := records.ErrorOf(err.Error(), "", nil)
	failure, _ := errors.AsType[*eventbus.Failure](err)
	if failure == nil && errors.Is(err, entity.ErrPurged) { // a retry that outlasted the ID would bring its entity back
		failure = &eventbus.Failure{Code: http.StatusGone, Message: entity.ErrPurged.Error()}
	}
	if failure != nil {
		record = records.ErrorOf(err.Error(), failure.Message, new(int64(failure.Code)))
	}
	record.Cancelled = errors.Is(err, ErrCancelled)
	record.Timeout = errors.Is(err, eventbus.ErrTimeout)
	record.IdReused = errors.Is(err, entity.ErrIDReused)
	record.NotFound = errors.Is(err, ErrNotFound)
	return record
}

// recordText returns the record of an error that matches nothing.
func recordText(format string, args ...any) *storev1.Error {
	return records.ErrorOf(fmt.Sprintf(format, args...), "", nil)
}

// restoreError undoes recordError. One that was not wrapped comes back as itself.
func restoreError(record *storev1.Error) error {
	if record == nil {
		return nil
	}
	restored := &recordedError{text: string(record.GetText())}
	add := func(matches bool, cause error) {
		if matches {
			restored.causes = append(restored.causes, cause)
		}
	}
	add(record.Code != nil, &eventbus.Failure{Code: int(record.GetCode()), Message: string(record.GetMessage())})
	add(record.GetCancelled(), ErrCancelled)
	add(record.GetTimeout(), eventbus.ErrTimeout)
	add(record.GetIdReused(), entity.ErrIDReused)
	add(record.GetNotFound(), ErrNotFound)
	if len(restored.causes) == 1 && restored.causes[0].Error() == restored.text {
		return restored.causes[0]
	}
	return restored
}

type recordedError struct {
	text   string
	causes []error
}

func (e *recordedError) Error() string   { return e.text }
func (e *recordedError) Unwrap() []error { return e.causes }

// A host refuses a call with an eventbus.Failure of one of these codes, so that a call from a turn is parked.
const (
	codeNotFound = 404
	codeReused   = 409
	codeWrongAge = 412 // the run has ended, or has not
	codeBusy     = 425 // the key's run is about to start, or is being purged
	codeFull     = 429
)

var refusals = map[int]error{
	codeNotFound: ErrNotFound, codeReused: entity.ErrIDReused, codeWrongAge: repair.ErrNotNow, codeBusy: repair.ErrNotNow,
	codeFull: eventbus.ErrFull,
}

func refuse(code int, message string) error { return &eventbus.Failure{Code: code, Message: message} }

// codeOf returns zero for an error that is no refusal.
func codeOf(err error) int {
	failure, _ := errors.AsType[*eventbus.Failure](err)
	if failure == nil {
		return 0
	}
	return failure.Code
}

// explain turns a host's refusal into the caller's error. That has no Failure, which would end the tries of a step that
// returned it.
func explain(err error) error {
	failure, _ := errors.AsType[*eventbus.Failure](err)
	switch {
	case failure == nil:
		return err
	case refusals[failure.Code] != nil:
		return &recordedError{failure.Message, []error{refusals[failure.Code]}}
	}
	return errors.New(failure.Message)
}
