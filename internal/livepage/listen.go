// Package livepage has what the live page and the admin API share.
package livepage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Listen serves on addr, which is on loopback if it has only a port, until the runtime that ctx derives from has closed.
// name is that of its goroutine, and begins its errors. handlerAt is given the address that was bound.
func Listen(ctx context.Context, name, addr string, handlerAt func(net.Addr) http.Handler) (net.Addr, error) {
	owner, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	rt := owner.Runtime()
	listener, err := bind(addr)
	if err != nil {
		return nil, fmt.Errorf("%s: listening on %.200q: %w", name, addr, err)
	}
	s := &listening{http.Server{
		Handler:           atRoot(handlerAt(listener.Addr())),
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       time.Minute,
		ErrorLog:          slog.NewLogLogger(rt.Logger.Handler(), slog.LevelWarn),
	}}
	if !rt.Own(s) {
		return nil, errors.Join(core.ErrClosed, listener.Close())
	}
	rt.Go(executor.NewRole(name), func() {
		err := s.Serve(listener)
		if !errors.Is(err, http.ErrServerClosed) {
			rt.Logger.Error("a page is no longer served", "page", name, "error", err)
		}
	})
	return listener.Addr(), nil
}

// atRoot tells h where it is mounted, as a ServeMux would. That would also redirect some paths.
func atRoot(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Pattern = "/"
		h.ServeHTTP(w, r)
	})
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
		_ = s.Close() // nothing that a request could use is left
	}
}
