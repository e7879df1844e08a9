package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
)

// The stores. With PostgreSQL, one NATS server carries the calls.
const (
	onJetStream = "jetstream"
	onPostgres  = "postgres"
)

const namespace = "default"

// servers is what the nodes depend on. One goroutine uses it.
type servers struct {
	dir, program  string
	addrs, routes []string
	brokers       []*process
	postgres      *testpostgres.Server // nil if the store is JetStream
	databaseURL   string
}

func (s *servers) start(store string) (err error) {
	count := 3
	if store == onPostgres {
		count = 1
		if s.postgres, err = testpostgres.Start(); err != nil {
			return err
		}
		if s.databaseURL, err = s.postgres.NewDatabase(context.Background()); err != nil {
			return err
		}
	}
	addrs, err := child.FreeAddresses(2 * count)
	if err != nil {
		return err
	}
	s.addrs, s.routes, s.brokers = addrs[:count], addrs[count:], make([]*process, count)
	for i := range count {
		if err := s.startBroker(i); err != nil {
			return err
		}
	}
	return nil
}

func (s *servers) startBroker(i int) error {
	name := fmt.Sprint("server", i)
	args := []string{"-serve", filepath.Join(s.dir, name), "-nats", s.addrs[i]}
	if len(s.routes) > 1 {
		args = append(args, "-route", s.routes[i], "-routes", strings.Join(s.routes, ","))
	}
	p, err := launch(s.dir, name, s.program, args...)
	if err != nil {
		return err
	}
	s.brokers[i] = p
	return p.awaitReady()
}

// crashLeader kills the server that takes the store's writes, and returns how to start that again.
func (s *servers) crashLeader() (restart func() error, _ error) {
	if s.postgres != nil {
		return s.postgres.Restart, s.postgres.Crash()
	}
	leader := -1
	if err := eventually("the stream has a leader, and its replicas are current", func() error {
		for i := range s.addrs {
			if leads, err := s.leads(i); err != nil || leads {
				leader = i
				return err
			}
		}
		return errors.New("there is none")
	}); err != nil {
		return nil, err
	}
	s.brokers[leader].kill()
	return func() error { return s.startBroker(leader) }, nil
}

// leads fails while the stream could not do without its leader.
func (s *servers) leads(i int) (bool, error) {
	conn, err := nats.Connect("nats://"+s.addrs[i], nats.NoReconnect())
	if err != nil {
		return false, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return false, err
	}
	stream, err := js.Stream(context.Background(), jetstore.StreamName(namespace))
	if err != nil {
		return false, err
	}
	group := stream.CachedInfo().Cluster
	if len(group.Replicas) != len(s.addrs)-1 || slices.ContainsFunc(group.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current }) {
		return false, errors.New("a replica is missing or behind")
	}
	return group.Leader == conn.ConnectedServerName(), nil
}

func (s *servers) close() error {
	for _, p := range s.brokers {
		if p != nil {
			p.kill()
		}
	}
	if s.postgres != nil {
		return s.postgres.Close()
	}
	return nil
}

// eventually tries until there is no error, for up to waitLimit.
func eventually(what string, try func() error) error {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil {
			return nil
		} else if time.Since(began) > waitLimit {
			return fmt.Errorf("waited %v in vain until %s: %w", waitLimit, what, err)
		}
	}
}
