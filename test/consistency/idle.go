package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/murmur3"

	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/store/postgres"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// These two are as docs/internals/store-format.md has them.
const shardCount = 128

func shardOf(key string) uint16 { return uint16(murmur3.StringSum32(key) % shardCount) }

func storedKey(i int) string { return fmt.Sprint("stored-", i) }

// idleCPU fills the store, has new nodes take it over, and watches them do nothing.
func (m *meter) idleCPU() error {
	if err := m.fill(); err != nil {
		return fmt.Errorf("filling the store: %w", err)
	}
	if err := m.site.restartInTurn(); err != nil {
		return err
	}
	for _, i := range []int{0, m.keys / 2, m.keys - 1} {
		if a, err := m.call(m.site.node(0).process, control.Call{Action: control.Read, Key: storedKey(i)}); err != nil {
			return err
		} else if a.Value != int64(i+1) {
			return fmt.Errorf("%s was stored as %d, and a node reads %d", storedKey(i), i+1, a.Value)
		}
	}
	if _, err := m.settled(usualNodes); err != nil {
		return err
	}
	all := slices.Concat([]*process{m.site.node(0).process, m.site.node(1).process, m.site.node(2).process}, m.site.brokers)
	began := time.Now()
	before, err := m.usedCPU(all)
	if err != nil {
		return err
	}
	time.Sleep(m.idle)
	after, err := m.usedCPU(all)
	if err != nil {
		return err
	}
	var used []string
	for i := range all {
		used = append(used, fmt.Sprintf("%.2f%%", 100*float64(after[i]-before[i])/float64(time.Since(began))))
	}
	m.say("idle for %v with %d stored keys: the nodes use %s of a core, and the NATS servers %s",
		m.idle, m.keys, strings.Join(used[:usualNodes], ", "), strings.Join(used[usualNodes:], ", "))
	return nil
}

func (m *meter) usedCPU(all []*process) (used []int64, _ error) {
	for _, p := range all {
		a, err := m.call(p, control.Call{Action: control.CPU})
		if err != nil {
			return nil, err
		}
		used = append(used, a.Value)
	}
	return used, nil
}

// fill writes counters straight to the store, which is much quicker than a turn for each.
func (m *meter) fill() (err error) {
	ctx := context.Background()
	var backend storage.Backend
	if m.site.postgres != nil {
		kept, err := postgres.Open(ctx, m.site.databaseURL)
		if err != nil {
			return err
		}
		backend = kept.Backend()
	} else {
		conn, err := nats.Connect("nats://" + m.site.addrs[0])
		if err != nil {
			return err
		}
		defer conn.Close()
		if backend, err = jetstore.Open(ctx, conn, namespace); err != nil {
			return err
		}
	}
	defer func() { err = errors.Join(err, backend.Close()) }()
	const group = 1000
	for first := 0; first < m.keys && err == nil; first += group {
		var writes []storage.Write
		for i := first; i < min(first+group, m.keys); i++ {
			key := storedKey(i)
			writes = append(writes, storage.Put(
				storage.Key{Partition: storage.Partition{Table: storage.Entities, Name: control.CounterKind, Shard: shardOf(key)}, ID: key},
				records.Encode(&storev1.Entity{Format: records.Format, State: &storev1.State{
					Encoding: storev1.Encoding_ENCODING_JSON, Data: fmt.Appendf(nil, `{"Value":%d}`, i+1),
				}})))
		}
		err = eventually("the store takes a group", func() error {
			_, err := backend.Commit(ctx, writes)
			return err
		})
	}
	return err
}
