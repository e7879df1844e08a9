package actortest

import (
	"fmt"
	"path"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/core"
)

const (
	traceLength = 40
	briefLength = 70
)

// trace keeps the last events before a test failed. Bodies are printed only then.
type trace struct {
	start  time.Time
	events [traceLength]event
	count  int
	frozen bool
	asked  map[int64]string // by goroutine, the address that it last sent to
}

type event struct {
	at                 time.Duration
	who, what, address string
	body               any
}

func (t *trace) add(e event) {
	if !t.frozen {
		e.at = time.Since(t.start)
		t.events[t.count%traceLength] = e
		t.count++
	}
}

func (t *trace) String() string {
	var text strings.Builder
	if t.count > traceLength {
		fmt.Fprintf(&text, "(%d earlier events)\n", t.count-traceLength)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i := max(0, t.count-traceLength); i < t.count; i++ {
		e := t.events[i%traceLength]
		fmt.Fprintf(table, "%v\t%s\t%s", e.at, e.who, e.what)
		if e.address != "" {
			fmt.Fprintf(table, "\t%.70q\t%s", e.address, brief(e.body))
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a strings.Builder does not fail
	return strings.TrimSpace(text.String())
}

// brief gives a body on part of one line.
func brief(body any) string {
	text := fmt.Sprintf("%+v", body)
	if _, isText := body.(string); isText || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Sprintf("%.*q", briefLength, text)
	}
	return fmt.Sprintf("%.*s", briefLength, text)
}

func (k *Kit) note(what, address string, body any) {
	who := k.who()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trace.add(event{who: who, what: what, address: address, body: body})
	k.trace.asked[goid.Get()] = address
}

func (k *Kit) who() string { return nameOf(core.Current()) }

type nameKey struct{}

// nameOf names a context in the same way on every run, as its deployment's id would not.
func nameOf(c *core.Context) string {
	switch {
	case c == nil:
		return "the test"
	case c.Group().Count > 1:
		return fmt.Sprintf("%s[%d]", path.Base(c.Group().Name), c.Index())
	case c.Group().Count == 1:
		return path.Base(c.Group().Name)
	}
	if name, ok := c.Values().Load(nameKey{}); ok {
		return name.(string)
	}
	return "the test's context"
}
