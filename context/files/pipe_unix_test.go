//go:build unix

package files_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/files"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

// A goroutine that waits for a pipe is not idle to synctest, so these tests run in real time.
func newPipe(t *testing.T, opts ...vertigo.Option) (*testutil.Runtime, string) {
	r, path := testutil.New(t, opts...), filepath.Join(t.TempDir(), "pipe")
	t.Cleanup(func() { testutil.Is(t, r.Close(testutil.Within(t, context.Background(), 5*time.Second)), nil) })
	testutil.OK(t, syscall.Mkfifo(path, 0o600))
	return r, path
}

func TestASilentPipeHoldsUpNeitherOtherFilesNorAStop(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is sure to have deadlines on a named pipe")
	}
	r, path := newPipe(t)
	ctx, d := r.Instance()
	pipe := testutil.Must(files.OpenFile(ctx, path, os.O_RDWR, 0))
	ctx.Spawn(func(context.Context) error { return testutil.Err(io.ReadAll(pipe)) })
	r.In(ctx, func() {
		testutil.Is(t, testutil.Err(files.ReadFile(testutil.Within(t, ctx, 5*time.Second), "files.go")), nil)
	})
	testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 5*time.Second)))
	testutil.Are(t, r.Panics.All())
}

func TestAWriteThatFailsAfterItsCallerHasGoneIsLogged(t *testing.T) {
	r, path := newPipe(t, vertigo.WithInternalWorkers(1))
	held := make(chan struct{})
	testutil.OK(t, testutil.Must(scheduler.Workers(core.OnInternalPool(r.Ctx))).Submit(func() { <-held }))
	r.In(r.Ctx, func() {
		limit, cancel := context.WithCancel(r.Ctx)
		testutil.Is(t, r.Ctx.Post(cancel), nil)
		testutil.Is(t, files.WriteFile(limit, filepath.Join(path, "below"), nil, 0o600), context.Canceled)
	})
	close(held)
	testutil.OK(t, r.Close(t.Context()))
	testutil.Equal(t, strings.Count(r.Log(), "not a directory"), 1)
}
