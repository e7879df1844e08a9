package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"

	"github.com/vertigo/vertigo"
)

const cancelledMessage = "the stop cancelled unfinished work"

// workKind is how the runtime's log begins the name of a piece of work.
type workKind string

const (
	blockingCall workKind = "the blocking call"
	timerCall    workKind = "the timer's call"
	asyncRequest workKind = "a request to"
	keptRequest  workKind = "the reply to"
)

// cancellations has the event for each kind that the ledger follows.
var cancellations = map[workKind]event{
	blockingCall: cancelledCall, timerCall: cancelledTimerCall, asyncRequest: cancelledRequest, keptRequest: cancelledReply,
}

// account is one kind of work of one instance, so that no other's log line can make up for a missing one.
type account struct {
	deployment string
	instance   int
	kind       workKind
}

type balance struct{ begun, results, logged int }

// ledger follows the work that instances begin, each piece of which must have a result or be named in the log.
// Any goroutine may use it.
type ledger struct {
	mu       sync.Mutex
	accounts map[account]balance
}

func (l *ledger) add(to account, change balance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts == nil {
		l.accounts = map[account]balance{}
	}
	b := l.accounts[to]
	l.accounts[to] = balance{b.begun + change.begun, b.results + change.results, b.logged + change.logged}
}

// begin notes a piece of work, and returns the function for its outcome. To be cancelled by the stop of
// one's own instance is no result, since nobody is left to act on it.
func (l *ledger) begin(ctx *vertigo.Context, kind workKind) (end func(error)) {
	index, _ := ctx.Instance()
	of := account{ctx.DeploymentID(), index, kind}
	l.add(of, balance{begun: 1})
	return func(err error) {
		if ctx.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, vertigo.ErrClosed) {
			l.add(of, balance{results: 1})
		}
	}
}

// close checks and forgets every account, when nothing runs. Work may finish just after it is logged, so the log may name more.
func (l *ledger) close(counts *accounting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for of, b := range l.accounts {
		open := b.begun - b.results
		if open < 0 || open > b.logged {
			counts.fault(fmt.Errorf("%q in instance %d of deployment %s: %d began, %d had a result, and the log names %d",
				of.kind, of.instance, of.deployment, b.begun, b.results, b.logged))
		} else if open > 0 {
			counts.events[cancellations[of.kind]].Add(int64(open))
		}
	}
	l.accounts = nil
}

// logReader is the log handler that tells the ledger what stops have cancelled.
type logReader struct {
	counts *accounting
	of     account // without a kind
}

func (logReader) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h logReader) WithGroup(string) slog.Handler { return h }

func (h logReader) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		switch attr.Key {
		case "deployment":
			h.of.deployment = attr.Value.String()
		case "instance":
			h.of.instance = int(attr.Value.Int64())
		}
	}
	return h
}

func (h logReader) Handle(_ context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		if record.Message != cancelledMessage || attr.Key != "work" {
			continue
		}
		for item := range strings.SplitSeq(attr.Value.String(), "; ") {
			h.counts.fault(h.note(item))
		}
	}
	return nil
}

// note reads an item such as `a request to "delay" (3)`.
func (h logReader) note(item string) error {
	n, err := strconv.Atoi(strings.TrimSuffix(item[strings.LastIndex(item, "(")+1:], ")"))
	if err != nil {
		return fmt.Errorf("the log has no count in %q", item)
	}
	for h.of.kind = range cancellations {
		if strings.HasPrefix(item, string(h.of.kind)) {
			h.counts.work.add(h.of, balance{logged: n})
		}
	}
	return nil
}
