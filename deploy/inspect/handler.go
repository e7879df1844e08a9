package inspect

import (
	std "context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// page returns the one document, and a policy under which nothing but its own style and script can run.
var page = sync.OnceValues(func() (document, policy string) {
	// A browser hashes the text with its line ends normalised, whatever the checkout had.
	style, script := strings.ReplaceAll(pageCSS, "\r\n", "\n"), strings.ReplaceAll(pageJS, "\r\n", "\n")
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return strings.NewReplacer("/* style */", style, "/* script */", script).Replace(pageHTML),
		"default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'; style-src " + hash(style) +
			"; script-src " + hash(script)
})

// Handler returns the live page of the runtime that ctx derives from, to be mounted at any path. Under that
// path, "snapshot.json" is the whole [Snapshot]. From this call until the runtime closes, its totals are
// sampled once a second.
//
// The page shows names, error texts and stacks to whoever can reach it. Serve it with plain net/http or
// with [Listen]: on a verticle's server it would hold a loop, and be stuck when that is.
func Handler(ctx std.Context) (http.Handler, error) {
	owner, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	return &handler{history: historyService.Of(owner.Runtime())}, nil
}

type handler struct {
	history *history

	mu         sync.Mutex // held while a snapshot is taken, so that viewers share one
	latest     *rated
	freshUntil time.Time
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch query, last := r.URL.Query(), path.Base(r.URL.Path); {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
	case last == "snapshot.json":
		writeJSON(w, take(h.history.rt))
	case query.Has("overview"): // a query, so that it works at any path, with or without a final slash
		o := h.recent().overview(query.Get("overview"))
		o.History = h.history.all()
		writeJSON(w, o)
	default:
		document, policy := page()
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = io.WriteString(w, document) // it fails only if the viewer has gone
	}
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the viewer has gone
}

// recent returns a snapshot that is new enough. A costly one serves for longer.
func (h *handler) recent() *rated {
	h.mu.Lock()
	defer h.mu.Unlock()
	if began := time.Now(); !began.Before(h.freshUntil) {
		before := h.latest
		if before != nil && began.Sub(before.At) > historySpan {
			before = nil
		}
		h.latest = rate(take(h.history.rt), before)
		h.freshUntil = time.Now().Add(max(samplePeriod/2, restFactor/2*time.Since(began)))
	}
	return h.latest
}
