package inspect

import (
	std "context"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/vertigo/vertigo/internal/livepage"
)

// Listen serves [Handler] on addr until the runtime has closed, so that it shows a drain too, and returns
// the address that it bound. With only a port, as in ":8081", it listens on loopback; name a host, such as
// "0.0.0.0:8081", to let other machines in. There is no authentication.
func Listen(ctx std.Context, addr string) (net.Addr, error) {
	h, err := Handler(ctx)
	if err != nil {
		return nil, err
	}
	return livepage.Listen(ctx, "inspect", addr, func(bound net.Addr) http.Handler {
		if bound.(*net.TCPAddr).IP.IsLoopback() {
			return localNamesOnly(h)
		}
		return h
	})
}

// localNamesOnly keeps out a web site that points its own name at loopback to read the page through a visitor's browser.
func localNamesOnly(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.EqualFold(host, "localhost") && net.ParseIP(host) == nil {
			http.Error(w, "on loopback, this page answers only to localhost or an IP address", http.StatusForbidden)
			return
		}
		h.ServeHTTP(w, r)
	})
}
