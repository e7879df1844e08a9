package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/store/postgres"
)

// sharedStore is a server that nodes can keep their store in.
type sharedStore struct {
	name    string
	brokers []*embedded.Server
	// bare returns the records a second of so many commits of one for each caller, with the server's own client.
	bare func(commits int) (float64, error)
	// options returns what makes the runtimes of one measurement share a store of their own.
	options func() (func() ([]vertigo.Option, error), error)
}

func runShared(out io.Writer, opts options) error {
	for _, servers := range []int{1, 3} {
		if err := withBrokers(servers, func(brokers []*embedded.Server) error {
			return compareShared(out, opts, onJetStream(brokers))
		}); err != nil {
			return err
		}
	}
	server, err := testpostgres.Start()
	if errors.Is(err, testpostgres.ErrNotInstalled) {
		fmt.Fprintln(out, "durable turns on PostgreSQL are not measured:", err)
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(withBrokers(1, func(brokers []*embedded.Server) error {
		return compareShared(out, opts, onPostgres(server, brokers))
	}), server.Close())
}

func compareShared(out io.Writer, opts options, s sharedStore) error {
	turns := opts.size(25_600)
	rates, err := compare(opts, []int{0, 1, 3}, func(nodes int) (float64, error) {
		if nodes == 0 {
			return s.bare(max(1, turns/callers))
		}
		return s.turnsPerSecond(nodes, turns)
	})
	if err == nil {
		fmt.Fprintf(out, "durable turns a second on %s, 256 callers on 256 keys: bare %.0f, one node %.0f (%.2fx), three nodes %.0f (%.2fx)\n",
			s.name, rates[0], rates[1], rates[1]/rates[0], rates[2], rates[2]/rates[0])
	}
	return err
}

// turnsPerSecond has every node host the kind, and the first make the calls.
func (s sharedStore) turnsPerSecond(nodes, turns int) (rate float64, err error) {
	storeOf, err := s.options()
	if err != nil {
		return 0, err
	}
	namespace := cluster.Namespace(rand.Text())
	var first *vertigo.Context
	for i := range nodes {
		opts, err := storeOf()
		if err != nil {
			return 0, err
		}
		node, err := cluster.Connect(s.brokers[i%len(s.brokers)].URL(), namespace)
		if err != nil {
			return 0, err
		}
		rt, err := vertigo.New(append(opts, vertigo.WithCluster(node))...)
		if err != nil {
			return 0, err
		}
		defer rt.Close(context.Background()) //nolint:errcheck // the turns have been counted by then
		if _, err := deploy.Func(rt.Context(), hostTallies()); err != nil {
			return 0, err
		}
		first = cmp.Or(first, rt.Context())
	}
	if _, err := turnsPerSecond(first, callers, callers, callers); err != nil { // after which the shards have moved
		return 0, err
	}
	return turnsPerSecond(first, callers, callers, turns)
}

func withBrokers(n int, fn func([]*embedded.Server) error) error {
	return inTempDir(func(dir string) (err error) {
		routes := make([]string, n)
		for i := range routes {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			routes[i] = l.Addr().String()
			if l.Close() != nil {
				return fmt.Errorf("the port of %s is still taken", routes[i])
			}
		}
		var brokers []*embedded.Server
		for i, route := range routes {
			opts := []embedded.Option{embedded.Logger(slog.New(slog.DiscardHandler))}
			if n > 1 {
				opts = append(opts, embedded.Cluster(route, routes...))
			}
			var broker *embedded.Server
			if broker, err = embedded.Start(filepath.Join(dir, strconv.Itoa(i)), opts...); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, broker.Close()) }()
			brokers = append(brokers, broker)
		}
		return fn(brokers)
	})
}

func onJetStream(brokers []*embedded.Server) sharedStore {
	return sharedStore{
		name: fmt.Sprintf("JetStream with %d servers", len(brokers)), brokers: brokers,
		bare: func(commits int) (float64, error) { return bareBatches(brokers[0].URL(), len(brokers), commits) },
		options: func() (func() ([]vertigo.Option, error), error) {
			return func() ([]vertigo.Option, error) { return nil, nil }, nil
		},
	}
}

// bareBatches commits atomic batches to a stream that keeps the last message of each subject.
func bareBatches(url string, replicas, commits int) (float64, error) {
	conn, err := nats.Connect(url)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return 0, err
	}
	name := rand.Text()
	config := jetstream.StreamConfig{Name: name, Subjects: []string{name + ".*"}, Replicas: replicas, MaxMsgsPerSubject: 1, AllowAtomicPublish: true}
	for end := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) { // the servers may have no leader yet
		if _, err = js.CreateStream(context.Background(), config); err == nil {
			// Until this server has heard of the stream's subjects, it would drop the start of a batch.
			_, err = js.Publish(context.Background(), name+".1", nil)
		}
		if err == nil {
			break
		} else if time.Now().After(end) {
			return 0, err
		}
	}
	record := make([]byte, stateBytes)
	rate, err := perSecond(1, commits, func(_, commit int) (err error) {
		for i := 1; i <= callers && err == nil; i++ {
			m := &nats.Msg{Subject: name + "." + strconv.Itoa(i), Data: record, Header: nats.Header{
				"Nats-Batch-Id": {strconv.Itoa(commit)}, "Nats-Batch-Sequence": {strconv.Itoa(i)},
			}}
			if i < callers {
				err = conn.PublishMsg(m)
			} else {
				m.Header.Set("Nats-Batch-Commit", "1")
				_, err = js.PublishMsg(context.Background(), m)
			}
		}
		return err
	})
	return rate * callers, err
}

func onPostgres(server *testpostgres.Server, brokers []*embedded.Server) sharedStore {
	ctx := context.Background()
	return sharedStore{
		name: "PostgreSQL", brokers: brokers,
		bare: func(commits int) (float64, error) {
			url, err := server.NewDatabase(ctx)
			if err != nil {
				return 0, err
			}
			return bareUpserts(ctx, url, commits)
		},
		options: func() (func() ([]vertigo.Option, error), error) {
			url, err := server.NewDatabase(ctx)
			return func() ([]vertigo.Option, error) {
				kept, err := postgres.Open(ctx, url)
				return []vertigo.Option{vertigo.WithStore(kept)}, err
			}, err
		},
	}
}

// bareUpserts writes each group in one statement.
func bareUpserts(ctx context.Context, url string, commits int) (rate float64, err error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()
	if _, err := conn.Exec(ctx, "create table bare (key bytea primary key, value bytea)"); err != nil {
		return 0, err
	}
	var keys, values [][]byte
	for i := range callers {
		keys, values = append(keys, []byte(strconv.Itoa(i))), append(values, make([]byte, stateBytes))
	}
	rate, err = perSecond(1, commits, func(_, _ int) error {
		_, err := conn.Exec(ctx, "insert into bare select * from unnest($1::bytea[], $2::bytea[]) "+
			"on conflict (key) do update set value = excluded.value", keys, values)
		return err
	})
	return rate * callers, err
}
