package inspect

import (
	std "context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/livepage"
)

//go:embed page
var pageFiles embed.FS

// joined returns the page's files, one after another.
func joined(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		data, err := pageFiles.ReadFile("page/" + name)
		if err != nil {
			panic(err) // the files are compiled in
		}
		text.Write(data)
	}
	return unixLines(text.String())
}

// unixLines returns text as a browser hashes it, whatever line ends the checkout had.
func unixLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// page returns the one document, and a policy under which nothing but its own style and script can run.
func page(with livepage.Extension) (document, policy string) {
	style := joined("page.css") + unixLines(with.Style)
	script := joined("dom.js", "format.js", "place.js", "lists.js", "incidents.js", "charts.js", "main.js") + unixLines(with.Script)
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return strings.NewReplacer("/* style */", style, "/* script */", script).Replace(joined("page.html")),
		"default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'; style-src " + hash(style) +
			"; script-src " + hash(script)
}

// Handler returns the live page of the runtime that ctx derives from, to be mounted at any path. Under that
// path, "snapshot.json" is the whole [Snapshot]. From this call until the runtime closes, its totals are
// sampled once a second, and its watchdog looks ten times a second.
//
// "readyz" and "livez" are probes, which answer 200, or 503 with the reasons. The first is [Ready]. The second fails
// only if a restart would help: the runtime has closed, or its store has lost commits that it had acknowledged.
//
// The page shows names, error texts and stacks to whoever can reach it. Serve it with plain net/http or
// with [Listen]: on a verticle's server it would block that instance, and be stuck when the instance is.
func Handler(ctx std.Context) (http.Handler, error) { return newHandler(ctx, livepage.Extension{}) }

func init() { livepage.Extended = newHandler }

func newHandler(ctx std.Context, with livepage.Extension) (http.Handler, error) {
	owner, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	document := sync.OnceValues(func() (string, string) { return page(with) })
	return &handler{history: historyService.Of(owner.Runtime()), page: document}, nil
}

type handler struct {
	history *history
	page    func() (document, policy string)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	query, last := r.URL.Query(), path.Base(r.URL.Path)
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
	case last == "snapshot.json":
		writeJSON(w, take(h.history.rt).Snapshot)
	case last == "readyz":
		answerProbe(w, ready(r.Context(), h.history.rt))
	case last == "livez":
		answerProbe(w, live(h.history.rt))
	case query.Has("overview"): // a query, so that it works at any path, with or without a final slash
		writeJSON(w, h.history.overview(r.Context(), parseQuery(query)))
	default:
		document, policy := h.page()
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = io.WriteString(w, document) // it fails only if the viewer has gone
	}
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the viewer has gone
}
