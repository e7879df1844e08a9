package storagetest

import (
	_ "embed"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// format2 has records of every table of format 2. It never changes, since each backend's testdata has them in its layout.
//
//go:embed testdata/format2.txt
var format2 string

// Format2 returns the writes of some records of every table that a store of format 2 has.
func Format2() []storage.Write { return testutil.Must(storetest.ParseDump(format2)) }

// HoldsFormat2 checks that a backend has what Format2 writes, and nothing else.
func HoldsFormat2(t *testing.T, backend storage.Backend) {
	t.Helper()
	dump, err := storetest.Dump(ctx, backend)
	testutil.OK(t, err)
	testutil.Are(t, slices.Sorted(strings.Lines(dump)), slices.Sorted(strings.Lines(format2))...)
}
