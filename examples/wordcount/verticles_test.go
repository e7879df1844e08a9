package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
)

func TestAShardAddsUpAndRanks(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(&shard{})
		if err := countsOf(0).Send(k.Context(), []tally{{"b", 2}, {"c", 1}, {"a", 1}}); err != nil {
			t.Fatal(err)
		}
		if err := countsOf(0).Send(k.Context(), []tally{{"a", 1}}); err != nil {
			t.Fatal(err)
		}
		want := []tally{{"a", 2}, {"b", 2}}
		if got, err := topOf(0).Request(k.Context(), 2); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	})
}

func TestAReaderReportsAFileThatItCannotRead(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		reports := actortest.Record(k, progress)
		k.Deploy(&reader{shards: 1}, deploy.Worker())
		if err := files.Send(k.Context(), "missing.go"); err != nil {
			t.Fatal(err)
		}
		if err := reports.Next().Body().err; !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, want %v", err, fs.ErrNotExist)
		}
	})
}

func TestTheResultIsTheSameOnEverySchedule(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.go")
	if err := os.WriteFile(path, []byte("a b a"), 0o600); err != nil {
		t.Fatal(err)
	}
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		want := []tally{{"a", 10}, {"b", 5}}
		if got, err := count(k.Context(), slices.Repeat([]string{path}, 5), io.Discard); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	})
}
