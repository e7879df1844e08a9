// Package bridge opens chosen parts of the event bus to browsers, over WebSocket.
//
// It speaks the protocol of Vert.x's bridge, so the npm package @vertx/eventbus-bridge-client.js connects unchanged.
// A page with no library can use the plain endpoint, "websocket", where each message is one JSON envelope.
//
// Nothing passes that no rule allows. A rule also fixes the types, so a handler sees only bodies that decode.
// Headers are the client's own text: never trust one to say who it is.
package bridge

import (
	std "context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/fanout"
)

// New returns the bridge's handler. Mount it under any prefix with http.StripPrefix, on a verticle's server or on a
// plain one. Its sockets belong to ctx. When that stops, they take no new work, get the replies and events that are
// due to them, and are closed. A multi-threaded worker cannot own a bridge, because it keeps no order.
func New(ctx *vertigo.Context, opts ...Option) (http.Handler, error) {
	b := &bridge{owner: (*core.Context)(ctx)}
	var err error
	b.settings, err = settingsOf(opts)
	switch {
	case ctx == nil:
		err = core.ErrNilContext
	case b.owner.Group().Kind == core.MultiThreadedWorker:
		err = errors.New("a multi-threaded worker cannot own one")
	}
	if err != nil {
		return nil, fmt.Errorf("bridge: %w", err)
	}
	return b, nil
}

type bridge struct {
	settings
	owner *core.Context
	// The sockets that have registered an address share one consumer, so that an event is encoded once.
	hub fanout.Hub[string, frame]
}

func (b *bridge) context() *vertigo.Context { return (*vertigo.Context)(b.owner) }

// ServeHTTP has the routes of SockJS, of whose transports it offers only WebSocket.
func (b *bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var serve http.HandlerFunc
	allowed := []string{http.MethodGet}
	switch path := strings.TrimPrefix(r.URL.Path, "/"); {
	case path == "":
		serve = greet
	case path == "info":
		serve, allowed = describe, append(allowed, http.MethodOptions)
	case path == "websocket":
		serve = func(w http.ResponseWriter, r *http.Request) { b.upgrade(w, r, plainFraming) }
	case isSockJSPath(path):
		serve = func(w http.ResponseWriter, r *http.Request) { b.upgrade(w, r, sockJSFraming) }
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Add("Vary", "Origin")
	switch {
	case !slices.Contains(allowed, r.Method):
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		http.Error(w, http.StatusText(http.StatusMethodNotAllowed), http.StatusMethodNotAllowed)
	case !b.allowsOrigin(r):
		http.Error(w, "the bridge does not accept this origin", http.StatusForbidden)
	default:
		serve(w, r)
	}
}

// isSockJSPath reports whether path is "SERVER/ID/websocket". The first two are for load balancers.
func isSockJSPath(path string) bool {
	parts := strings.SplitN(path, "/", 3)
	return len(parts) == 3 && parts[0] != "" && parts[1] != "" && parts[2] == "websocket" && !strings.Contains(path, ".")
}

// allowsOrigin keeps another site's page from using its visitor's cookies. Only browsers send an origin, and only they
// need this: any other client could send what it liked.
func (b *bridge) allowsOrigin(r *http.Request) bool {
	origin := strings.ToLower(r.Header.Get("Origin"))
	if origin == "" || b.origins["*"] || b.origins[origin] {
		return true
	}
	u, err := url.Parse(origin)
	// A plain connection may have had TLS as far as a proxy.
	return err == nil && strings.EqualFold(u.Host, r.Host) && (u.Scheme == "https" || u.Scheme == "http" && r.TLS == nil)
}

func greet(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=UTF-8")
	_, _ = io.WriteString(w, "Welcome to SockJS!\n") // it fails only if the client has gone
}

// describe answers the call with which a SockJS client begins.
func describe(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); origin != "" {
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Access-Control-Allow-Credentials", "true")
	}
	if r.Method == http.MethodOptions {
		w.Header().Set("Access-Control-Allow-Methods", "OPTIONS, GET")
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(struct { // it fails only if the client has gone
		WebSocket    bool     `json:"websocket"`
		CookieNeeded bool     `json:"cookie_needed"`
		Origins      []string `json:"origins"`
		Entropy      uint32   `json:"entropy"`
	}{true, false, []string{"*:*"}, rand.Uint32()})
}

// upgrade returns once the socket is open, so that an idle one keeps no task.
func (b *bridge) upgrade(w http.ResponseWriter, r *http.Request, f framing) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		http.Error(w, `Can "Upgrade" only to "WebSocket".`, http.StatusBadRequest)
		return
	}
	// As background work, the socket is told when its owner begins to stop, and is waited for.
	work, running, ok := b.owner.BeginBackground()
	if ok && work.Err() == nil {
		b.open(work, w, r, f, running.Done)
		return
	}
	if ok {
		running.Done()
	}
	http.Error(w, "the bridge is stopping", http.StatusServiceUnavailable)
}

// socketContext has the values of the request that opened a socket, such as its user, but belongs to the bridge's owner.
func (b *bridge) socketContext(r *http.Request) (std.Context, std.CancelFunc) {
	return std.WithCancel(b.owner.Detached(std.WithoutCancel(r.Context())))
}
