// Package short is what go test -short means here: no test starts a process or a server, and long loops are cut down.
// The helpers that start such things call Skip, so few tests need to.
package short

import (
	"flag"
	"strings"
	"testing"
)

// On reports whether this is a short run of tests. Unlike testing.Short, any program may call it.
func On() bool { return testing.Testing() && flag.Parsed() && testing.Short() }

// Skip ends a test in a short run, and says why.
func Skip(t testing.TB, why string) {
	t.Helper()
	if On() {
		t.Skip("not with -short:", why)
	}
}

// Size returns full, or small in a short run.
func Size[T any](full, small T) T {
	if On() {
		return small
	}
	return full
}

// SkipExamples leaves the named examples out of a short run, since an example cannot skip itself. Call it from TestMain.
func SkipExamples(names ...string) {
	if !flag.Parsed() {
		flag.Parse()
	}
	if !On() {
		return
	}
	pattern := "^(" + strings.Join(names, "|") + ")$"
	if given := flag.Lookup("test.skip").Value.String(); given != "" {
		pattern += "|" + given
	}
	if err := flag.Set("test.skip", pattern); err != nil {
		panic(err)
	}
}
