package embedded

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

func splitAddress(addr string) (host string, port int, err error) {
	host, text, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("the port of %q is not a number from 0 to 65535", addr)
	}
	return host, int(number), nil
}

// Listen sets the "host:port" for clients. Port 0 is a free one. Any host but loopback needs UserPassword.
func Listen(addr string) Option {
	return func(s *settings) (err error) {
		s.options.Host, s.options.Port, err = splitAddress(addr)
		s.options.Port = cmp.Or(s.options.Port, natsserver.RANDOM_PORT)
		return err
	}
}

// UserPassword sets the credentials that clients, and the other servers of a cluster, must give.
func UserPassword(user, password string) Option {
	return func(s *settings) error {
		s.options.Username, s.options.Password = user, password
		if user == "" || password == "" {
			return errors.New("the user or the password is empty")
		}
		return nil
	}
}

// AcceptPassword lets clients and other servers give this password too, with the user of [UserPassword], which it needs.
// Each use adds one.
//
// To change a cluster's password while it serves, restart its servers one at a time, three times over: to accept
// the new password, then to give it and accept the old one, and then without this option.
func AcceptPassword(password string) Option {
	return func(s *settings) error {
		if password == "" {
			return errors.New("the accepted password is empty")
		}
		s.accepted = append(s.accepted, password)
		return nil
	}
}

// TLS secures the connections of clients, and of the other servers, whom its RootCAs must trust.
func TLS(config *tls.Config) Option {
	return func(s *settings) error {
		s.options.TLSConfig = config.Clone()
		if config == nil {
			return errors.New("the TLS configuration is nil")
		} else if len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
			return errors.New("the TLS configuration has no certificate")
		}
		return nil
	}
}

// Cluster makes the server one of several. listen is its "host:port" for the others, and servers are
// the same of them all, its own included. JetStream needs a majority of them: three survive the loss of one.
// With only two, nodes must connect with cluster.Replicas(2) or fewer.
func Cluster(listen string, servers ...string) Option {
	return func(s *settings) (err error) {
		c := &s.options.Cluster
		if c.Host, c.Port, err = splitAddress(listen); err != nil {
			return err
		} else if c.Port == 0 || len(servers) < 2 {
			return errors.New("a cluster needs a fixed port, and the addresses of at least two servers")
		}
		c.Name, s.options.Routes = "vertigo", nil
		for _, server := range servers {
			if _, _, err := splitAddress(server); err != nil {
				return err
			}
			s.options.Routes = append(s.options.Routes, &url.URL{Scheme: "nats-route", Host: server})
		}
		return nil
	}
}

// Logger sets where the server's warnings and errors go. The default is slog.Default. Another server of
// the cluster that cannot be reached, as while it restarts, gets one warning, and one more line when it is back.
// The server calls it from its own goroutines, and a handler that blocks holds them up.
func Logger(logger *slog.Logger) Option {
	return func(s *settings) error {
		s.logger = logger
		if logger == nil {
			return errors.New("the logger is nil")
		}
		return nil
	}
}
