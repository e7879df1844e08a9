package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/option"
)

// Option is a setting for Connect.
type Option func(*settings) error

type settings struct {
	namespace string
	replicas  int // zero to choose by the server
	timeout   time.Duration
	client    []nats.Option
	sentinels map[string]error // by their texts
	codecs
}

// namePattern is what a namespace or a node's id may be: one token of a subject, and part of a bucket's name.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func settingsOf(opts []Option) (settings, error) {
	s := settings{namespace: "default", timeout: 20 * time.Second, sentinels: map[string]error{}, codecs: newCodecs()}
	err := option.Apply(&s, opts)
	return s, err
}

// Namespace keeps this application apart from others on the same NATS. The name is 1 to 64 letters,
// digits, "-" and "_". The default is "default".
func Namespace(name string) Option {
	return func(s *settings) error {
		s.namespace = name
		if !namePattern.MatchString(name) {
			return fmt.Errorf(`a namespace is 1 to 64 letters, digits, "-" and "_", not %.80q`, name)
		}
		return nil
	}
}

// Replicas sets how many servers, from 1 to 5, keep the JetStream buckets that this node creates.
// The default is 3 on a NATS cluster and 1 on a lone server.
func Replicas(n int) Option {
	return func(s *settings) error {
		s.replicas = n
		if n < 1 || n > 5 {
			return fmt.Errorf("the number of replicas must be from 1 to 5, not %d", n)
		}
		return nil
	}
}

// JoinTimeout bounds the wait for JetStream in Connect, and for the other nodes in vertigo.New.
// The default is 20 s, which outlasts an election, and the 12 s that it takes to give up on a silent node.
func JoinTimeout(d time.Duration) Option {
	return func(s *settings) error {
		s.timeout = d
		if d <= 0 {
			return fmt.Errorf("the join timeout must be positive, not %v", d)
		}
		return nil
	}
}

const maxSentinelText = 1 << 10

// WithErrors makes errors keep their identity between nodes: if a handler's error matches one of them by
// errors.Is, so does the requester's. Both nodes must list it; one that only passes the error on need not.
// An error is known by its text, which must be its own and at most 1 KiB.
func WithErrors(errs ...error) Option {
	return func(s *settings) error {
		for _, err := range errs {
			if v := reflect.ValueOf(err); err == nil || v.Kind() == reflect.Pointer && v.IsNil() {
				return errors.New("an error given to WithErrors is nil")
			}
			text := err.Error()
			if s.sentinels[text] != nil {
				return fmt.Errorf("two errors given to WithErrors have the text %.80q", text)
			} else if len(text) > maxSentinelText {
				return fmt.Errorf("the text of the error %.80q is longer than %d bytes", text, maxSentinelText)
			}
			s.sentinels[text] = err
		}
		return nil
	}
}

func (s *settings) Sentinels() map[string]error { return s.sentinels }

// TLS secures the connection.
func TLS(config *tls.Config) Option {
	if config == nil {
		return func(*settings) error { return errors.New("the TLS configuration is nil") }
	}
	return NATS(nats.Secure(config.Clone()))
}

// UserPassword authenticates with a name and a password.
func UserPassword(user, password string) Option { return NATS(nats.UserInfo(user, password)) }

// Token authenticates with a token.
func Token(token string) Option { return NATS(nats.Token(token)) }

// CredentialsFile authenticates with a NATS credentials file, which holds a JWT and a seed.
func CredentialsFile(path string) Option { return NATS(nats.UserCredentials(path)) }

// NATS passes options to the NATS client, whose goroutines run any callbacks among them. Whatever they say,
// the node sets its own disconnect, reconnect and error handlers, fails Connect if no server answers,
// reconnects for ever after that, and buffers nothing while it does. It gives a link up when no bytes have
// moved for PingInterval × (MaxPingsOutstanding + 1), which is 4 s by default.
func NATS(opts ...nats.Option) Option {
	return func(s *settings) error {
		s.client = append(s.client, opts...)
		return nil
	}
}
