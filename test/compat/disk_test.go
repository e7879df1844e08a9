package compat

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

func TestADiskStoreGoesForwardAndBack(t *testing.T) {
	t.Parallel()
	old, err := build.Released(t.TempDir(), "test/compat/disk")
	build.Require(t, err)
	fresh, err := build.Current(t.TempDir(), "test/compat/disk")
	build.Require(t, err)
	run := func(program string, args ...string) string {
		t.Helper()
		said, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, said)
		}
		return string(said)
	}
	isRefusedByOld := func(dir string) {
		t.Helper()
		said, err := exec.CommandContext(t.Context(), old, "sell", dir, "refused").CombinedOutput()
		testutil.Says(t, err, "exit status 1")
		testutil.Has(t, string(said), "it has layout 2", "upgrade the program")
	}
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	dir := at("store")

	testutil.Has(t, run(old, "sell", dir, "a"), "1000 sold.")
	testutil.Has(t, run(old, "sell", dir, "b"), "2000 sold.")
	run(old, "backup", dir, at("before"))
	testutil.Has(t, run(fresh, "backup", dir, at("after")), "migrated")
	before := testutil.Must(os.ReadFile(at("before")))
	after := testutil.Must(os.ReadFile(at("after")))
	testutil.Equal(t, len(after), len(before)) // their tables are in different orders
	isRefusedByOld(dir)
	run(old, "restore", at("round trip"), at("after"))
	run(old, "backup", at("round trip"), at("again"))
	testutil.Equal(t, bytes.Equal(testutil.Must(os.ReadFile(at("again"))), before), true)

	testutil.Has(t, run(fresh, "sell", dir, "b"), "2000 sold.") // the IDs are remembered
	testutil.Has(t, run(fresh, "sell", dir, "c"), "3000 sold.")
	run(fresh, "backup", dir, at("new"))
	run(old, "restore", at("back"), at("new"))
	testutil.Has(t, run(old, "sell", at("back"), "c"), "3000 sold.")

	run(fresh, "restore", at("forward"), at("before"))
	testutil.Has(t, run(fresh, "sell", at("forward"), "a"), "2000 sold.")
	isRefusedByOld(at("forward"))
	run(fresh, "sell", at("empty"), "a")
	isRefusedByOld(at("empty"))

	testutil.OK(t, os.Rename(filepath.Join(dir, "store.db.layout1"), filepath.Join(dir, "store.db")))
	testutil.Has(t, run(old, "sell", dir, "b"), "2000 sold.")
}
