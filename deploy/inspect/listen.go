package inspect

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Listen serves [Handler] on addr until the runtime has closed, so that it shows a drain too, and returns
// the address that it bound. With only a port, as in ":8081", it listens on loopback; name a host, such as
// "0.0.0.0:8081", to let other machines in. There is no authentication.
func Listen(ctx std.Context, addr string) (net.Addr, error) {
	owner, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	rt := owner.Runtime()
	listener, err := bind(addr)
	if err != nil {
		return nil, fmt.Errorf("inspect: listening on %.200q: %w", addr, err)
	}
	s := &listening{http.Server{
		Handler:           &handler{history: historyService.Of(rt)},
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       time.Minute,
		ErrorLog:          slog.NewLogLogger(rt.Logger.Handler(), slog.LevelWarn),
	}}
	if listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.Handler = localNamesOnly(s.Handler)
	}
	if !rt.Own(s) {
		return nil, errors.Join(core.ErrClosed, listener.Close())
	}
	rt.Go(inspectRole, func() {
		if err := s.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			rt.Logger.Error("the inspection page is no longer served", "error", err)
		}
	})
	return listener.Addr(), nil
}

func bind(addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf(`it must be ":port" or "host:port": %w`, err)
	}
	return net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

type listening struct{ http.Server }

func (s *listening) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		_ = s.Close() // viewers have nothing to lose
	}
}

// localNamesOnly keeps out a web site that points its own name at loopback to read the page through a visitor's browser.
func localNamesOnly(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); !strings.EqualFold(host, "localhost") && net.ParseIP(host) == nil {
			http.Error(w, "on loopback, this page answers only to localhost or an IP address", http.StatusForbidden)
			return
		}
		h.ServeHTTP(w, r)
	})
}
