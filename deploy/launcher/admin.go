package launcher

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/vertigo/vertigo/deploy/admin"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/livepage"
)

const tokenVariable = "VERTIGO_ADMIN_TOKEN"

// adminToken is a digest, so that the time of a comparison does not tell the token's length either.
type adminToken [sha256.Size]byte

func readAdminToken() (adminToken, error) {
	token := strings.TrimSpace(os.Getenv(tokenVariable)) // a secret's file often ends with a newline, which no header can have
	if token == "" {
		return adminToken{}, fmt.Errorf("-admin needs a token in the environment variable %s", tokenVariable)
	}
	return sha256.Sum256([]byte(token)), nil
}

// isIn reports whether a request has the token: as a Bearer token, or as the password that a browser has asked for.
func (t adminToken) isIn(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, given, _ = r.BasicAuth()
	}
	digest := sha256.Sum256([]byte(strings.TrimSpace(given)))
	return subtle.ConstantTimeCompare(digest[:], t[:]) == 1
}

func (t adminToken) authorize(r *http.Request, _ admin.Action) error {
	if !t.isIn(r) {
		return errors.New("the token is missing or wrong")
	}
	return nil
}

// listenAdmin serves the admin API to those who have the token, and the probes to anyone.
func listenAdmin(ctx context.Context, addr string, token adminToken) (net.Addr, error) {
	api, err := admin.Handler(ctx, token.authorize)
	if err != nil {
		return nil, err
	}
	probes, err := inspect.Handler(ctx)
	if err != nil {
		return nil, err
	}
	serve := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/readyz" || r.URL.Path == "/livez":
			probes.ServeHTTP(w, r)
		case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") && !token.isIn(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="Vertigo", charset="UTF-8"`) // a browser asks only after a 401
			http.Error(w, "give the admin token as the password, with any user name", http.StatusUnauthorized)
		default:
			api.ServeHTTP(w, r)
		}
	}
	return livepage.Listen(ctx, "admin", addr, func(net.Addr) http.Handler { return http.HandlerFunc(serve) })
}
