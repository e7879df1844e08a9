// Service is the node that docs/operations.md runs: accounts behind HTTPS, alone or as one of a cluster.
//
//	service run accounts [-nats DIR] [-postgres URL | -data DIR] [-admin ADDRESS] HOST:PORT
//	service restore DIR < BACKUP
//
// TLS_DIR names a directory with tls.crt, tls.key and ca.crt. With -nats, NATS_LISTEN is this node's address for the
// others, NATS_SERVERS those of them all, and NATS_PASSWORD their password. NATS_ACCEPT may be one more.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/store/disk"
	"github.com/vertigo/vertigo/store/postgres"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == "restore" {
		if err := disk.Restore(os.Args[2], os.Stdin); err != nil {
			log.Fatal(err)
		}
		return
	}
	var nats broker
	launcher.Main(launcher.Verticles{"accounts": func() vertigo.Verticle { return &bank{} }},
		launcher.Data(disk.Open),
		launcher.Flag("postgres", "keep the accounts in the database at this `URL`", usePostgres),
		launcher.Flag("nats", "join the cluster, through a NATS server that keeps its data in `DIR`", nats.join),
		launcher.OnExit(nats.close),
	)
}

func usePostgres(url string) (vertigo.Option, error) {
	kept, err := postgres.Open(context.Background(), url)
	return vertigo.WithStore(kept), err
}

// broker is the node's own NATS server, if it has one.
type broker struct{ server *embedded.Server }

func (b *broker) join(dir string) (vertigo.Option, error) {
	secure, err := loadTLS()
	if err != nil {
		return nil, err
	}
	password := os.Getenv("NATS_PASSWORD")
	opts := []embedded.Option{
		embedded.Cluster(os.Getenv("NATS_LISTEN"), strings.Split(os.Getenv("NATS_SERVERS"), ",")...),
		embedded.UserPassword("service", password),
		embedded.TLS(secure),
	}
	if accepted := os.Getenv("NATS_ACCEPT"); accepted != "" {
		opts = append(opts, embedded.AcceptPassword(accepted))
	}
	b.server, err = embedded.Start(dir, opts...)
	if err != nil {
		return nil, err
	}
	node, err := cluster.Connect(b.server.URL(), cluster.UserPassword("service", password), cluster.TLS(secure),
		cluster.JoinTimeout(2*time.Minute)) // time for the others to start
	return vertigo.WithCluster(node), err
}

func (b *broker) close(context.Context) error {
	if b.server == nil {
		return nil
	}
	return b.server.Close()
}

func loadTLS() (*tls.Config, error) {
	dir := os.Getenv("TLS_DIR")
	if dir == "" {
		return nil, errors.New("TLS_DIR is not set")
	}
	own, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, err
	}
	authority, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, errors.New("ca.crt has no certificate")
	}
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots}, nil
}
