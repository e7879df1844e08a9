package bridge

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/option"
)

// Option is a rule or a setting of a bridge.
type Option func(*settings) error

type settings struct {
	inbound   rules[inbound]
	outbound  rules[outbound]
	origins   map[string]bool
	authorize func(*http.Request, Action, string) error

	maxFrame, maxQueued, maxRegistrations, maxRequests int
	replyTimeout, pingTimeout                          time.Duration
}

func settingsOf(opts []Option) (settings, error) {
	s := settings{
		origins:  map[string]bool{},
		maxFrame: 256 << 10, maxQueued: 1 << 20, maxRegistrations: 1000, maxRequests: 100,
		replyTimeout: 30 * time.Second, pingTimeout: 10 * time.Second,
	}
	err := option.Apply(&s, opts)
	return s, err
}

// Origins admits pages from other sites than the bridge's own, each given as "https://host" or "https://host:port".
// "*" admits all, and so lets any site act with its visitor's cookies.
func Origins(origins ...string) Option {
	return func(s *settings) error {
		for _, origin := range origins {
			origin = strings.ToLower(origin)
			u, err := url.Parse(origin)
			if origin != "*" && (err != nil || u.Host == "" || strings.Contains(u.Host, "*") || origin != u.Scheme+"://"+u.Host) {
				return fmt.Errorf(`an origin is "*", or a scheme and a host as in "https://example.com", not %.200q`, origin)
			}
			if origin != "*" { // browsers leave out a default port
				origin = strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
			}
			s.origins[origin] = true
		}
		return nil
	}
}

// Action is what a client asks to do with an address.
type Action string

// The actions. Send is also that of a request.
const (
	Send     Action = "send"
	Publish  Action = "publish"
	Register Action = "register"
)

// Authorize is asked about each action that a rule allows, and refuses it by returning an error, whose text the client
// is not told. A panic refuses it too, and is reported. A registration is asked about once, and not for each event.
//
// r is the request that opened the socket, with its cookies and its context's values. decide runs as a task of the
// bridge's verticle, so it may use that one's state and wait. The socket's later frames wait for it, and r's context
// ends after the [ReplyTimeout] or at a stop. A client that leaves meanwhile is not noticed until decide returns.
func Authorize(decide func(r *http.Request, action Action, address string) error) Option {
	return func(s *settings) error {
		if decide == nil || s.authorize != nil {
			return errors.New("a bridge takes one Authorize, with a function that is not nil")
		}
		s.authorize = decide
		return nil
	}
}

// MaxFrame sets the largest WebSocket message from a client. A larger one closes its socket. The default is 256 KiB.
func MaxFrame(bytes int) Option {
	return func(s *settings) error { return option.Positive("MaxFrame", &s.maxFrame, bytes) }
}

// MaxQueued sets how many bytes may wait for a client before its socket is closed. The default is 1 MiB.
func MaxQueued(bytes int) Option {
	return func(s *settings) error { return option.Positive("MaxQueued", &s.maxQueued, bytes) }
}

// MaxRegistrations sets how many addresses one socket may have registered. The default is 1,000.
func MaxRegistrations(n int) Option {
	return func(s *settings) error { return option.Positive("MaxRegistrations", &s.maxRegistrations, n) }
}

// MaxRequests sets how many requests one socket may have open. The default is 100.
func MaxRequests(n int) Option {
	return func(s *settings) error { return option.Positive("MaxRequests", &s.maxRequests, n) }
}

// ReplyTimeout sets how long a client's request waits for its reply. The default is 30 s.
func ReplyTimeout(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("ReplyTimeout", &s.replyTimeout, d) }
}

// PingTimeout sets how often a socket is checked for a ping. If none has come it is sent a WebSocket ping, which a browser
// answers even for a hidden tab, and is closed unless that is answered by the next check. The default is 10 s, and
// Vert.x's client pings every 5 s.
func PingTimeout(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("PingTimeout", &s.pingTimeout, d) }
}
