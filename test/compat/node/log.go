package main

import (
	"context"
	"log/slog"

	"github.com/vertigo/vertigo/test/compat/control"
)

// errorReporter also reports each error that is logged, so that a test can wait for it.
type errorReporter struct {
	slog.Handler
	node *node
}

func (r errorReporter) Handle(ctx context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		if record.Level >= slog.LevelError && attr.Key == "error" {
			text := attr.Value.String()
			r.node.report(control.Event{Kind: control.Logged, Name: record.Message, Text: text[:min(len(text), 500)]})
		}
	}
	return r.Handler.Handle(ctx, record)
}
