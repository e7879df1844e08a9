package main

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

const maxBody = 4096

func readJSON[T any](req *http.Request) (body T, err error) {
	decoder := json.NewDecoder(req.Body)
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&body); err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return body, nil
		} else if err == nil {
			err = errors.New("it has more than one value")
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, refuse(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxBody)
	}
	return body, refuse(http.StatusBadRequest, "the body is not the JSON that this route takes: %v", err)
}

// jsonHandler answers with what fn returns, or with {"error": "..."}.
func jsonHandler[R any](fn func(*http.Request) (R, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		answer, err := fn(req)
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, answer)
	})
}

func writeError(w http.ResponseWriter, err error) {
	status, message := explain(err)
	writeJSON(w, status, map[string]string{"error": message})
}

func writeJSON(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // a client that has gone asks again, with the same key
}

func explain(err error) (status int, message string) {
	if refusal, ok := errors.AsType[*eventbus.Failure](err); ok {
		return refusal.Code, refusal.Message
	}
	if errors.Is(err, entity.ErrIDReused) {
		return http.StatusUnprocessableEntity, "that Idempotency-Key has been used with another body"
	}
	if errors.Is(err, entity.ErrInvalid) { // as for a cursor that no list gave
		return http.StatusBadRequest, err.Error()
	}
	slog.Warn("a request got no answer", "error", err)
	return http.StatusServiceUnavailable, "the outcome is not known: try again with the same Idempotency-Key"
}
