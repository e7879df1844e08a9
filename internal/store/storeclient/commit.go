package storeclient

import (
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// Only the committer's goroutine calls what is in this file.

// commitGroup ends each of the changes.
func (m *committer) commitGroup(changes []*Change) {
	for tries := 1; ; tries++ {
		if changes = slices.DeleteFunc(changes, m.failIfBroken); len(changes) == 0 {
			return
		}
		m.notifyMeanwhile()
		g := merge(changes)
		err := m.commitMeasured(g)
		switch {
		case errors.Is(err, storage.ErrConflict) && len(g.conditions) > 0 && tries < maxTries:
			// The others go first, so that contention for one record cannot hold them up.
			var others []*Change
			others, changes = splitConditional(g.changes)
			m.commitGroup(others)
			changes = m.withoutStale(changes)
		case m.link.mayRetry(err, tries):
			changes = g.changes
		default:
			if err == nil && m.link.traits.CostlyCommits {
				m.expectReturns(len(g.changes))
			}
			m.ended = slices.Grow(m.ended, len(g.changes))
			for _, change := range g.changes {
				m.end(change, err)
			}
			changes = nil
		}
		for _, change := range g.overtaken {
			m.end(change, storage.ErrConflict)
		}
	}
}

func (m *committer) commitMeasured(g *group) error {
	if len(g.writes) == 1 && !m.lease.revocable() {
		return nil
	}
	began, span := time.Now(), m.startSpan(g)
	err := m.lease.commit(g.writes)
	kind := telemetry.ErrorType(err, telemetry.Cause{Err: storage.ErrConflict, Name: "conflict"},
		telemetry.Cause{Err: storage.ErrRefused, Name: "refused"}, telemetry.Cause{Err: ErrLeaseLost, Name: "lease_lost"})
	if span != nil {
		telemetry.End(span, kind, err)
	}
	if metrics := telemetry.MetricsOf(m.link.rt); metrics != nil {
		metrics.Committed(len(g.changes), time.Since(began), kind)
	}
	if err == nil {
		m.measure(g.changes, time.Since(began))
	}
	if err == nil && g.shortestTTL > 0 {
		m.sweeper.sweepIn(g.shortestTTL)
	}
	return err
}

// startSpan returns nil if no change is part of a trace.
func (m *committer) startSpan(g *group) trace.Span {
	tracer := telemetry.TracerOf(m.link.rt)
	if tracer == nil {
		return nil
	}
	var links []trace.Link
	for _, change := range g.changes {
		if change.Span.IsSampled() {
			links = append(links, trace.Link{SpanContext: change.Span})
		}
	}
	if links == nil {
		return nil
	}
	return tracer.Committing(m.link.traits.Name, links)
}

// end breaks a failed change's chain at once, since the next group may leave before Done is called.
func (m *committer) end(change *Change, err error) {
	if err != nil && change.Chain != nil {
		change.Chain.err = err
	}
	if change.urgency == vital {
		change.Done(err)
		return
	}
	m.ended = append(m.ended, outcome{change, err})
}

// failIfBroken ends a change whose chain cannot go on, and reports whether it has.
func (m *committer) failIfBroken(change *Change) bool {
	switch chain := change.Chain; {
	case chain == nil:
		return false
	case chain.err != nil:
		m.end(change, chain.err)
	case chain.Lease.Context.Err() != nil:
		m.end(change, ErrLeaseLost)
	default:
		return false
	}
	return true
}

// withoutStale ends the changes whose conditions no longer hold, and returns the rest.
func (m *committer) withoutStale(changes []*Change) []*Change {
	m.notifyMeanwhile()
	conditions := merge(changes).conditions
	records, err := m.link.get(conditions...)
	versions := make(map[storage.Key]uint64, len(records))
	for i, record := range records {
		versions[conditions[i]] = record.Version
	}
	return slices.DeleteFunc(changes, func(change *Change) bool {
		stale := err != nil || slices.ContainsFunc(change.Writes, func(w storage.Write) bool {
			return w.Conditional && versions[w.Key] != w.Version
		})
		if stale {
			m.end(change, storage.ErrConflict)
		}
		return stale
	})
}
