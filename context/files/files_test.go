package files_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/files"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

func TestFilesWorkWhileEveryWorkerIsBusy(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		path, large := filepath.Join(t.TempDir(), "f"), bytes.Repeat([]byte("x"), 1<<20)
		testutil.OK(t, testutil.Must(scheduler.Workers(r.Ctx)).Submit(func() { time.Sleep(time.Second) }))
		testutil.Takes(t, 0, func() {
			r.In(r.Ctx, func() {
				interleaved := false
				testutil.Is(t, r.Ctx.Post(func() { interleaved = true }), nil)
				testutil.Is(t, files.WriteFile(r.Ctx, path, []byte("head "), 0o600), nil)
				f := testutil.Must(files.OpenFile(r.Ctx, path, os.O_RDWR|os.O_APPEND, 0))
				testutil.Must(f.Write(large))
				testutil.Must(io.WriteString(f, " tail"))
				testutil.Is(t, f.Sync(), nil)
				testutil.Equal(t, testutil.Must(f.Stat()).Size(), 1<<20+10)
				testutil.Must(f.Seek(-6, io.SeekEnd))
				testutil.Equal(t, string(testutil.Must(io.ReadAll(f))), "x tail")
				testutil.Equal(t, len(testutil.Must(files.ReadFile(r.Ctx, path))), 1<<20+10)
				testutil.Is(t, errors.Join(f.Close(), f.Close()), nil)
				testutil.Is(t, testutil.Err(f.Write(large)), fs.ErrClosed)
				testutil.Is(t, testutil.Err(f.Read(large)), fs.ErrClosed)
				testutil.Equal(t, interleaved, true)
			})
		})
	}, vertigo.WithWorkers(1))
}

func TestALogFileClosesWithItsOwnerAndLosesNothing(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		path := filepath.Join(t.TempDir(), "log")
		ctx, d := r.Instance(kind...)
		f := testutil.Must(files.Create(ctx, path))
		logger := slog.New(slog.NewTextHandler(f, nil)) // it holds a mutex around each write
		ctx.OnClose(func(context.Context) error { logger.Info("last"); return nil })
		for range 200 {
			testutil.OK(t, ctx.Post(func() { logger.Info("line") }))
		}
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Equal(t, bytes.Count(testutil.Must(os.ReadFile(path)), []byte("\n")), 201)
		testutil.Is(t, testutil.Err(f.Write(nil)), fs.ErrClosed)
		testutil.Is(t, testutil.Err(files.Open(ctx, path)), vertigo.ErrClosed)
	})
}

func TestFailuresNameTheirCause(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Is(t, testutil.Err(files.ReadFile(r.Ctx, "missing")), fs.ErrNotExist)
		testutil.Is(t, testutil.Err(files.Open(r.Ctx, "missing")), fs.ErrNotExist)
		testutil.Is(t, testutil.Err(files.ReadFile(t.Context(), "files.go")), vertigo.ErrUnbound)
		testutil.Says(t, testutil.Err(testutil.Must(files.Open(r.Ctx, "files.go")).Write([]byte("x"))), "reading only")
		if runtime.GOOS != "linux" {
			return
		}
		for range 2 {
			testutil.Must(testutil.Must(files.OpenFile(r.Ctx, "/dev/full", os.O_WRONLY, 0)).Write([]byte("x")))
		}
		full := testutil.Must(files.OpenFile(r.Ctx, "/dev/full", os.O_WRONLY, 0))
		testutil.Must(full.Write([]byte("x")))
		testutil.Is(t, full.Close(), syscall.ENOSPC)
		testutil.OK(t, r.Close(t.Context()))
		testutil.Equal(t, strings.Count(r.Log(), "no space left"), 2)
	})
}

func TestWritesFromManyGoroutinesAreNeitherOvertakenNorLost(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		path := filepath.Join(t.TempDir(), "f")
		for range 50 {
			f := testutil.Must(files.Create(r.Ctx, path))
			var accepted atomic.Int64
			var writers sync.WaitGroup
			for range 4 {
				writers.Go(func() {
					for testutil.Err(f.Write([]byte("x"))) == nil {
						want := accepted.Add(1)
						if info, err := f.Stat(); err == nil && info.Size() < want {
							t.Errorf("Stat saw %d bytes after %d were written", info.Size(), want)
						}
						if want == 20 {
							testutil.Is(t, f.Close(), nil)
						}
					}
				})
			}
			writers.Wait()
			testutil.Equal(t, testutil.Must(os.Stat(path)).Size(), accepted.Load())
		}
	})
}
