package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/twmb/murmur3"

	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store/postgres"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// shardCount and shardOf are as docs/internals/store-format.md has them.
const shardCount = 128

func shardOf(key string) uint16 { return uint16(murmur3.StringSum32(key) % shardCount) }

// counterRecord returns where a counter's state is stored.
func counterRecord(key string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Entities, Name: control.CounterKind, Shard: shardOf(key)}, ID: key}
}

// withStore lets use reach the store itself, through no node and no link.
func (s *servers) withStore(use func(context.Context, storage.Backend) error) error {
	ctx := context.Background()
	var backend storage.Backend
	if s.postgres != nil {
		kept, err := postgres.Open(ctx, s.databaseURL)
		if err != nil {
			return err
		}
		backend = kept.Backend()
	} else {
		conn, err := nats.Connect("nats://" + s.addrs[0])
		if err != nil {
			return err
		}
		defer conn.Close()
		if backend, err = jetstore.Open(ctx, conn, namespace); err != nil {
			return err
		}
	}
	return errors.Join(use(ctx, backend), backend.Close())
}

// storedCounter returns what the store has, whatever a node holds in memory.
func (s *servers) storedCounter(key string) (counter control.Counter, _ error) {
	err := s.withStore(func(ctx context.Context, backend storage.Backend) error {
		ctx, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		found, err := backend.Get(ctx, []storage.Key{counterRecord(key)})
		if err != nil {
			return err
		}
		stored, err := records.DecodeEntity(found[0].Value)
		if err != nil {
			return err
		}
		return json.Unmarshal(stored.GetState().GetData(), &counter)
	})
	return counter, err
}
