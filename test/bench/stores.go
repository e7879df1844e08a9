package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
	"github.com/vertigo/vertigo/store/postgres"
)

// What -store can choose.
const (
	diskStore       = "disk"
	postgresStore   = "postgres" // with one NATS server for the calls
	jetStreamStore  = "jetstream"
	replicatedStore = "jetstream3"
)

var (
	storeNames   = []string{diskStore, postgresStore, jetStreamStore, replicatedStore}
	singleStores = []string{diskStore, postgresStore, jetStreamStore}
	brokerCounts = map[string]int{postgresStore: 1, jetStreamStore: 1, replicatedStore: 3}
)

// storeWorkloads need a store or its servers. Each runs on its usual stores, unless -store names others.
var storeWorkloads = []struct {
	name  string
	usual []string
	run   func(io.Writer, options, *servers) error
}{
	{"shared", []string{postgresStore, jetStreamStore, replicatedStore}, runShared},
	{"goodput", singleStores, runGoodput},
	{"chain", singleStores, runChain},
	{"relay", []string{postgresStore, jetStreamStore, replicatedStore}, runRelay},
	{"backlog", singleStores, runBacklog},
	{"heap", singleStores, runHeap},
	{"kinds", singleStores, runIdleKinds},
	{"indexed", []string{diskStore, postgresStore}, runIndexed},
	{"pages", []string{diskStore, postgresStore}, runPages},
	{"watchers", []string{diskStore, postgresStore}, runWatchers},
	{"behind", []string{diskStore, postgresStore}, runBehind},
	{"pgx", []string{postgresStore}, runPgx},
	{"sql", []string{postgresStore}, runSQL},
	{"workflow", singleStores, runWorkflow},
	{"longrun", []string{diskStore}, runLongRun},
	{"sleeping", []string{diskStore}, runSleeping},
}

func storeWorkloadNames() []string {
	var names []string
	for _, w := range storeWorkloads {
		names = append(names, w.name)
	}
	return names
}

func runStoreWorkloads(out io.Writer, opts options) error {
	for _, name := range storeNames {
		err := runOnStore(out, opts, name)
		if err != nil {
			return err
		}
	}
	return nil
}

// runOnStore starts the store's servers once, and only if a workload needs them.
func runOnStore(out io.Writer, opts options, name string) error {
	wanted := storeWorkloads[:0:0]
	var names []string
	for _, w := range storeWorkloads {
		stores := opts.stores
		if len(stores) == 0 {
			stores = w.usual
		}
		if opts.wants(w.name) && slices.Contains(stores, name) {
			wanted = append(wanted, w)
			names = append(names, w.name)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	err := withServers(name, func(s *servers) error {
		for _, w := range wanted {
			err := w.run(out, opts, s)
			if err != nil {
				return fmt.Errorf("%s on %s: %w", w.name, name, err)
			}
		}
		return nil
	})
	if errors.Is(err, testpostgres.ErrNotInstalled) && len(opts.stores) == 0 {
		fmt.Fprintf(out, "skipped %s on PostgreSQL: %v\n", strings.Join(names, ", "), err)
		return nil
	}
	return err
}

// servers are what one sort of store needs.
type servers struct {
	name     string
	dir      string
	brokers  []broker             // none for the disk
	postgres *testpostgres.Server // or nil
}

func withServers(name string, fn func(*servers) error) error {
	return inTempDir(func(dir string) (err error) {
		s := &servers{name: name, dir: dir}
		if name == postgresStore {
			s.postgres, err = testpostgres.Start()
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.postgres.Close()) }()
		}
		return withBrokerProcesses(dir, brokerCounts[name], func(brokers []broker) error {
			s.brokers = brokers
			return fn(s)
		})
	})
}

// site is one store and the runtimes on it. One goroutine uses it.
type site struct {
	*servers
	id          string // its directory's name, and its namespace
	databaseURL string
	wrap        func(store.Store) store.Store // if set, it stands between each new runtime and the store
	runtimes    []*vertigo.Runtime
}

// withSite runs fn with an empty store, and closes the runtimes that it leaves.
func (s *servers) withSite(fn func(*site) error) (err error) {
	at := &site{servers: s, id: rand.Text()}
	if s.postgres != nil {
		at.databaseURL, err = s.postgres.NewDatabase(context.Background())
		if err != nil {
			return err
		}
	}
	err = fn(at)
	return errors.Join(err, at.closeNodes(), os.RemoveAll(filepath.Join(s.dir, at.id)))
}

// withTwoSites is withSite for stores that are measured side by side.
func (s *servers) withTwoSites(fn func(first, second *site) error) error {
	return s.withSite(func(first *site) error {
		return s.withSite(func(second *site) error { return fn(first, second) })
	})
}

// startNode starts a runtime with a verticle for each function. Nodes take the NATS servers in turn.
func (s *site) startNode(verticles ...func(*vertigo.Context) error) (*vertigo.Context, error) {
	var opts []vertigo.Option
	var node *cluster.Node
	var err error
	if len(s.brokers) > 0 {
		node, err = cluster.Connect(s.brokers[len(s.runtimes)%len(s.brokers)].url, cluster.Namespace(s.id))
		if err != nil {
			return nil, err
		}
		opts = append(opts, vertigo.WithCluster(node))
	}
	kept, err := s.openStore(node)
	if err != nil {
		return nil, err
	}
	if s.wrap != nil {
		kept = s.wrap(kept)
	}
	if kept != nil {
		opts = append(opts, vertigo.WithStore(kept))
	}
	rt, err := vertigo.New(opts...)
	if err != nil {
		return nil, err
	}
	s.runtimes = append(s.runtimes, rt)
	for _, start := range verticles {
		_, err = deploy.Func(rt.Context(), start)
		if err != nil {
			return nil, err
		}
	}
	return rt.Context(), nil
}

// openStore returns nil if the runtime can find the store by itself.
func (s *site) openStore(node *cluster.Node) (store.Store, error) {
	switch {
	case node == nil:
		return disk.Open(filepath.Join(s.dir, s.id))
	case s.postgres != nil:
		return postgres.Open(context.Background(), s.databaseURL)
	case s.wrap != nil:
		return node.OpenStore(context.Background())
	}
	return nil, nil
}

func (s *site) closeNodes() (err error) {
	for _, rt := range s.runtimes {
		err = errors.Join(err, rt.Close(context.Background()))
	}
	s.runtimes = nil
	return err
}
