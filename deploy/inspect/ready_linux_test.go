package inspect_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/internal/testing/tmpfs"
	"github.com/vertigo/vertigo/store/disk"
)

func TestAnIdleNodeWithAFullDiskIsNotReady(t *testing.T) {
	tmpfs.Run(t, 64<<20, func(dir string) {
		r := startNode(t, vertigo.WithStore(testutil.Must(disk.Open(dir+"/store"))))
		awaitReasons(t, r)
		free := tmpfs.Fill(t, dir, 0)
		time.Sleep(time.Second) // for which the last answer stands
		testutil.Is(t, inspect.Ready(r.Ctx), syscall.ENOSPC)
		free()
		awaitReasons(t, r)
	})
}
