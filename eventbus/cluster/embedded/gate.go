package embedded

import (
	"crypto/rand"
	"crypto/subtle"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

// gate checks the clients of a server in a cluster. It admits those that NATS would, and lets this package alone into the
// system account, where servers are removed. A user for that account would make a server without a password refuse clients
// that give one.
type gate struct {
	user, password string
	token          string             // never leaves the process
	server         *natsserver.Server // set before the server starts
}

func newGate(options *natsserver.Options) *gate {
	g := &gate{user: options.Username, password: options.Password, token: rand.Text()}
	options.CustomClientAuthentication = g
	if g.password == "" { // a client that needs no credentials is not to be hurried for them
		options.AuthTimeout = startTimeout.Seconds()
	}
	return g
}

func (g *gate) Check(client natsserver.ClientAuthentication) bool {
	given := client.GetOpts()
	if same(given.Token, g.token) {
		client.RegisterUser(&natsserver.User{Account: g.server.SystemAccount()})
		return true
	}
	return g.password == "" || given.Username == g.user && same(given.Password, g.password)
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
