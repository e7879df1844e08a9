package storetest

import (
	"context"
	"fmt"
	"strings"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// dumpLine is one record. Files of these stand for what releases have stored, so it never changes.
const dumpLine = "%c %q %d %q %q %q\n"

// Dump returns all of a store's records as text, one on each line.
func Dump(ctx context.Context, from storage.Backend) (string, error) {
	var dump strings.Builder
	for _, table := range storage.Tables {
		names, err := from.Names(ctx, table)
		if err != nil {
			return "", err
		}
		for _, name := range names {
			err = dumpName(ctx, &dump, from, table, name)
			if err != nil {
				return "", err
			}
		}
	}
	return dump.String(), nil
}

func dumpName(ctx context.Context, to *strings.Builder, from storage.Backend, table storage.Table, name string) error {
	shards, err := from.Shards(ctx, table, name)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		keys, err := from.Keys(ctx, storage.Range{Partition: storage.Partition{Table: table, Name: name, Shard: shard}})
		if err != nil {
			return err
		}
		found, err := from.Get(ctx, keys)
		if err != nil {
			return err
		}
		for i, record := range found {
			fmt.Fprintf(to, dumpLine, table, name, shard, keys[i].ID, keys[i].Item, record.Value)
		}
	}
	return nil
}

// Load undoes Dump.
func Load(ctx context.Context, into storage.Backend, dump string) error {
	writes, err := ParseDump(dump)
	for i := 0; i < len(writes) && err == nil; i++ {
		_, err = into.Commit(ctx, writes[i:i+1])
	}
	return err
}

// ParseDump returns the writes that store the records of a Dump.
func ParseDump(dump string) ([]storage.Write, error) {
	var writes []storage.Write
	for line := range strings.Lines(dump) {
		var w storage.Write
		_, err := fmt.Sscanf(line, dumpLine, &w.Key.Table, &w.Key.Name, &w.Key.Shard, &w.Key.ID, &w.Key.Item, &w.Value)
		if err != nil {
			return nil, fmt.Errorf("parsing %.100q: %w", line, err)
		}
		writes = append(writes, w)
	}
	return writes, nil
}
