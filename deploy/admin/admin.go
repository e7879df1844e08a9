// Package admin lets an operator look into entities and workflows, and mend them, over HTTP and with no Go types.
// Any node answers for the cluster. docs/admin.md has the routes.
package admin

import (
	std "context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	_ "github.com/vertigo/vertigo/deploy/inspect" // which sets livepage.Extended
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/livepage"
)

// Action is what a request would do.
type Action struct {
	// Write says that it would change something.
	Write bool
	// Verb is "page", "list", "read" or "backup", or for a write "replace", "purge", "retry", "drop", "cancel" or
	// "drop-feed". It is "unknown" if no route matches.
	//
	// Kind is a kind's name, or "workflow/" and a workflow's. Key is that of an entity or a run. Each is empty if the
	// request is not confined to one.
	Verb, Kind, Key string
}

// Handler returns the admin API of the runtime that ctx derives from, with the live page at its root, to be mounted at
// any path. It serves nothing unless authorize returns nil, and a refusal is a 403 that does not repeat the error.
// authorize is called once for a request, on any goroutine, and must leave the body unread.
//
// Under a router other than an http.ServeMux, give it the path below its mount point, with http.StripPrefix.
//
// Serve it with plain net/http: on a verticle's server it would block that instance, and be stuck when the instance is.
func Handler(ctx std.Context, authorize func(*http.Request, Action) error) (http.Handler, error) {
	if authorize == nil {
		return nil, errors.New("admin: authorize is nil")
	}
	owner, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	live, err := livepage.Extended(ctx, panel())
	if err != nil {
		return nil, err
	}
	return &handler{rt: owner.Runtime(), authorize: authorize, live: live}, nil
}

// handler never changes.
type handler struct {
	rt        *core.Runtime
	authorize func(*http.Request, Action) error
	live      http.Handler
	origins   http.CrossOriginProtection
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	c := &call{handler: h, w: w, r: r}
	malformed := c.findRoute()
	err := c.admit()
	if err == nil {
		err = malformed
	}
	if err == nil {
		err = c.serve()
	}
	if c.route.isWrite() || c.route.verb == "backup" {
		c.log(err)
	}
	switch {
	case err != nil && c.isStreaming:
		panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
	case err != nil:
		c.writeProblem(err)
	}
}

// writeProblem gives the text of any error, since that is what an operator has come for.
func (c *call) writeProblem(err error) {
	status := statusOf(err)
	if status == http.StatusMethodNotAllowed {
		c.w.Header().Set("Allow", c.allowed)
	}
	httpjson.NewProblem(status, err.Error()).Write(c.w)
}

func (c *call) action() Action {
	return Action{Write: c.route.isWrite(), Verb: c.route.verb, Kind: c.kind, Key: c.key}
}

// admit returns why the request is refused, or nil.
func (c *call) admit() error {
	// Another site may link to the page. Its other requests are judged as writes, though the browser would not show it the answers.
	judged := *c.r
	if c.route.verb != "page" {
		judged.Method = http.MethodPost
	}
	err := c.origins.Check(&judged)
	if err != nil {
		return refuse(http.StatusForbidden, "a request from another site is refused")
	}
	err = c.authorize(c.r, c.action())
	if err != nil {
		c.note("refusal", err.Error())
		return refuse(http.StatusForbidden, "the request is not authorized")
	}
	return nil
}

// note adds to the request's line in the log.
func (c *call) note(name string, value any) { c.notes = append(c.notes, slog.Any(name, value)) }

// log leaves out states and bodies, which may be private.
func (c *call) log(err error) {
	level, message := slog.LevelInfo, "an admin request was carried out"
	if err != nil {
		level, message = slog.LevelWarn, "an admin request failed"
		c.note("status", statusOf(err))
	}
	if err != nil && statusOf(err) != http.StatusUnprocessableEntity { // a decoder's error quotes the state
		c.note("error", err.Error())
	}
	about := []slog.Attr{
		slog.String("verb", c.route.verb),
		slog.String("kind", fmt.Sprintf("%.*s", naming.MaxName, c.kind)),
		slog.String("key", fmt.Sprintf("%.*s", naming.MaxKey, c.key)),
		slog.String("remote", c.r.RemoteAddr),
	}
	c.rt.Logger.LogAttrs(c.r.Context(), level, message, append(about, c.notes...)...)
}
