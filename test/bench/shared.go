package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// runShared compares turns on one node and on three with groups of as many records through the server's own client.
func runShared(out io.Writer, opts options, s *servers) error {
	if len(s.brokers) == 0 {
		fmt.Fprintf(out, "shared on %s is not measured: it serves one node\n", s.name)
		return nil
	}
	turns := opts.size(25_600)
	rates, err := compare(opts, []int{0, 1, 3}, func(nodes int) (rate float64, err error) {
		err = s.withSite(func(at *site) error {
			if nodes == 0 {
				rate, err = bareGroups(at, max(1, turns/callers))
			} else {
				rate, err = turnsOnNodes(at, nodes, turns)
			}
			return err
		})
		return rate, err
	})
	if err == nil {
		fmt.Fprintf(out, "shared on %s, turns a second of 256 callers on 256 keys: bare %.0f, one node %.0f (%.2fx), three nodes %.0f (%.2fx)\n",
			s.name, rates[0], rates[1], rates[1]/rates[0], rates[2], rates[2]/rates[0])
	}
	return err
}

// turnsOnNodes has every node host the kind, and the first make the calls.
func turnsOnNodes(at *site, nodes, turns int) (float64, error) {
	for range nodes {
		_, err := at.startNode(hostTallies())
		if err != nil {
			return 0, err
		}
	}
	first := at.runtimes[0].Context()
	_, err := turnsPerSecond(first, callers, callers, callers) // after which the shards have moved
	if err != nil {
		return 0, err
	}
	return turnsPerSecond(first, callers, callers, turns)
}

// bareGroups returns the records a second of so many commits, each with a record for every caller.
func bareGroups(at *site, commits int) (float64, error) {
	if at.postgres != nil {
		return bareUpserts(context.Background(), at.databaseURL, commits)
	}
	return bareBatches(at.brokers[0].url, len(at.brokers), commits)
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
