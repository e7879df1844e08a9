package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testutil"
)

func TestAShardAddsUpAndRanks(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(&shard{})
		testutil.OK(t, countsOf(0).Send(k.Context(), []tally{{"b", 2}, {"c", 1}, {"a", 1}}))
		testutil.OK(t, countsOf(0).Send(k.Context(), []tally{{"a", 1}}))
		testutil.Are(t, testutil.Must(topOf(0).Request(k.Context(), 2)), tally{"a", 2}, tally{"b", 2})
	})
}

func TestAReaderReportsAFileThatItCannotRead(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		reports := actortest.Record(k, progress)
		k.Deploy(&reader{shards: 1}, deploy.Worker())
		testutil.OK(t, files.Send(k.Context(), "missing.go"))
		testutil.Is(t, reports.Next().Body().err, fs.ErrNotExist)
	})
}

func TestTheResultIsTheSameOnEverySchedule(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.go")
	testutil.OK(t, os.WriteFile(path, []byte("a b a"), 0o600))
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		testutil.Are(t, testutil.Must(count(k.Context(), slices.Repeat([]string{path}, 5), io.Discard)), tally{"a", 10}, tally{"b", 5})
	})
}
