package embedded

import (
	"crypto/rand"
	"crypto/subtle"
	"slices"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

// credentials are what a client or another server must give. NATS itself has one password for each user, and one user
// for a cluster's routes, so it could not take an old password beside a new one.
type credentials struct {
	user      string
	passwords []string // none if anybody may connect
}

func (s *settings) credentials() *credentials {
	if s.options.Password == "" {
		return &credentials{}
	}
	return &credentials{s.options.Username, append([]string{s.options.Password}, s.accepted...)}
}

func (c *credentials) Check(client natsserver.ClientAuthentication) bool {
	given := client.GetOpts()
	matches := func(password string) bool { return same(given.Password, password) }
	return len(c.passwords) == 0 || given.Username == c.user && slices.ContainsFunc(c.passwords, matches)
}

// gate checks the clients of a server in a cluster. It admits those with the credentials, and lets this package alone into the
// system account, where servers are removed. A user for that account would make a server without a password refuse clients
// that give one.
type gate struct {
	*credentials
	token  string             // never leaves the process
	server *natsserver.Server // set before the server starts
}

func newGate(options *natsserver.Options, admitted *credentials) *gate {
	g := &gate{credentials: admitted, token: rand.Text()}
	options.CustomClientAuthentication = g
	options.CustomRouterAuthentication = admitted
	if options.Password == "" { // a client that needs no credentials is not to be hurried for them
		options.AuthTimeout = startTimeout.Seconds()
	}
	return g
}

func (g *gate) Check(client natsserver.ClientAuthentication) bool {
	if same(client.GetOpts().Token, g.token) {
		client.RegisterUser(&natsserver.User{Account: g.server.SystemAccount()})
		return true
	}
	return g.credentials.Check(client)
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
