package endpoint

import (
	std "context"
	"net/http"
	"sync"
)

// shutdowns tells streams of their servers' Shutdown, which cancels no request and would wait for them for ever.
type shutdowns struct {
	mu       sync.Mutex
	byServer map[*http.Server]std.Context
}

// of returns a context that ends at the Shutdown of the request's server.
func (s *shutdowns) of(r *http.Request) std.Context {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if server == nil || isOurs(r) {
		return std.Background()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byServer == nil {
		s.byServer = map[*http.Server]std.Context{}
	}
	if s.byServer[server] == nil {
		ctx, cancel := std.WithCancel(std.Background())
		server.RegisterOnShutdown(cancel)
		s.byServer[server] = ctx
	}
	return s.byServer[server]
}
