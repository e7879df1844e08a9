// Package httpjson reads the JSON of requests and writes that of answers, for the handlers of endpoint and admin.
package httpjson

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Problem is an error as RFC 9457 has it. All of it may be shown to a client.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title,omitempty"`
	Status int    `json:"status"`
	Detail string `json:"detail,omitempty"`
	Code   *int   `json:"code,omitempty"` // of an eventbus.Failure
}

// NewProblem returns one that has no type beyond its status.
func NewProblem(status int, detail string) *Problem {
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail}
}

// Refuse returns a *Problem whose detail is formatted.
func Refuse(status int, format string, args ...any) error {
	return NewProblem(status, fmt.Sprintf(format, args...))
}

// Error returns the detail.
func (p *Problem) Error() string { return p.Detail }

// Write answers with the problem. A 503 asks the client to try again in a second.
func (p *Problem) Write(w http.ResponseWriter) {
	if p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	data, _ := json.Marshal(p) // strings and numbers cannot fail
	write(w, p.Status, "application/problem+json", data)
}

// Write answers with data, which is JSON, and to which it appends. The answer is not cached, unless w already has a
// Cache-Control.
func Write(w http.ResponseWriter, status int, data []byte) {
	write(w, status, "application/json", data)
}

func write(w http.ResponseWriter, status int, contentType string, data []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	if header.Get("Cache-Control") == "" {
		header.Set("Cache-Control", "no-store")
	}
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // it fails only if the client has gone
}
