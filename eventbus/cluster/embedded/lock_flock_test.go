//go:build linux || darwin || freebsd || netbsd || openbsd || dragonfly

package embedded_test

import (
	"testing"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestADirectoryServesOneServerAtATime(t *testing.T) {
	dir := t.TempDir()
	first := start(t, dir)
	testutil.Says(t, testutil.Err(embedded.Start(dir, quiet)), "another server is using")
	testutil.OK(t, first.Close())
	start(t, dir)
}
