package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/vertigo/vertigo/eventbus"
)

// patience is how long the load generator waits for a house that is down, or for its books to balance.
const patience = time.Minute

// client calls the auction house as any client should: until it has an answer, with one Idempotency-Key.
type client struct {
	http *http.Client
	url  string
}

// call decodes the answer into reply. A refusal is an *eventbus.Failure with the status.
func (c client) call(ctx context.Context, method, path, key string, body, reply any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(encoded))
		if err != nil {
			return err
		}
		if key != "" {
			req.Header.Set("Idempotency-Key", key)
		}
		if err = c.try(req, reply); err == nil || statusOf(err) != 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("no answer from the auction house: %w", err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (c client) get(ctx context.Context, path string, reply any) error {
	return c.call(ctx, http.MethodGet, path, "", nil, reply)
}

func (c client) try(req *http.Request, reply any) error {
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	answer, err := io.ReadAll(resp.Body)
	switch err = errors.Join(err, resp.Body.Close()); {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusInternalServerError:
		return errors.New(resp.Status)
	case resp.StatusCode != http.StatusOK:
		return refuse(resp.StatusCode, "%s %s: %s", req.Method, req.URL.Path, bytes.TrimSpace(answer))
	}
	return json.Unmarshal(answer, reply)
}

// statusOf returns the status of a refusal, and otherwise 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*eventbus.Failure](err); ok {
		return refusal.Code
	}
	return 0
}
