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
	"github.com/vertigo/vertigo/internal/rig"
	"github.com/vertigo/vertigo/scheduler"
)

func TestFilesWorkWhileEveryWorkerIsBusy(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		path, large := filepath.Join(t.TempDir(), "f"), bytes.Repeat([]byte("x"), 1<<20)
		rig.OK(t, rig.Must(scheduler.Workers(r.Ctx)).Submit(func() { time.Sleep(time.Second) }))
		rig.Takes(t, 0, func() {
			r.In(r.Ctx, func() {
				interleaved := false
				rig.Is(t, r.Ctx.Post(func() { interleaved = true }), nil)
				rig.Is(t, files.WriteFile(r.Ctx, path, []byte("head "), 0o600), nil)
				f := rig.Must(files.OpenFile(r.Ctx, path, os.O_RDWR|os.O_APPEND, 0))
				rig.Must(f.Write(large))
				rig.Must(io.WriteString(f, " tail"))
				rig.Is(t, f.Sync(), nil)
				rig.Equal(t, rig.Must(f.Stat()).Size(), 1<<20+10)
				rig.Must(f.Seek(-6, io.SeekEnd))
				rig.Equal(t, string(rig.Must(io.ReadAll(f))), "x tail")
				rig.Equal(t, len(rig.Must(files.ReadFile(r.Ctx, path))), 1<<20+10)
				rig.Is(t, errors.Join(f.Close(), f.Close()), nil)
				rig.Is(t, rig.Err(f.Write(large)), fs.ErrClosed)
				rig.Is(t, rig.Err(f.Read(large)), fs.ErrClosed)
				rig.Equal(t, interleaved, true)
			})
		})
	}, vertigo.WithWorkers(1))
}

func TestALogFileClosesWithItsOwnerAndLosesNothing(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		path := filepath.Join(t.TempDir(), "log")
		ctx, d := r.Instance(kind...)
		f := rig.Must(files.Create(ctx, path))
		logger := slog.New(slog.NewTextHandler(f, nil)) // it holds a mutex around each write
		ctx.OnClose(func(context.Context) error { logger.Info("last"); return nil })
		for range 200 {
			rig.OK(t, ctx.Post(func() { logger.Info("line") }))
		}
		rig.OK(t, d.Undeploy(r.Ctx))
		rig.Equal(t, bytes.Count(rig.Must(os.ReadFile(path)), []byte("\n")), 201)
		rig.Is(t, rig.Err(f.Write(nil)), fs.ErrClosed)
		rig.Is(t, rig.Err(files.Open(ctx, path)), vertigo.ErrClosed)
	})
}

func TestFailuresNameTheirCause(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		rig.Is(t, rig.Err(files.ReadFile(r.Ctx, "missing")), fs.ErrNotExist)
		rig.Is(t, rig.Err(files.Open(r.Ctx, "missing")), fs.ErrNotExist)
		rig.Is(t, rig.Err(files.ReadFile(t.Context(), "files.go")), vertigo.ErrUnbound)
		rig.Says(t, rig.Err(rig.Must(files.Open(r.Ctx, "files.go")).Write([]byte("x"))), "reading only")
		if runtime.GOOS != "linux" {
			return
		}
		for range 2 {
			rig.Must(rig.Must(files.OpenFile(r.Ctx, "/dev/full", os.O_WRONLY, 0)).Write([]byte("x")))
		}
		full := rig.Must(files.OpenFile(r.Ctx, "/dev/full", os.O_WRONLY, 0))
		rig.Must(full.Write([]byte("x")))
		rig.Is(t, full.Close(), syscall.ENOSPC)
		rig.OK(t, r.Close(t.Context()))
		rig.Equal(t, strings.Count(r.Log(), "no space left"), 2)
	})
}

func TestWritesFromManyGoroutinesAreNeitherOvertakenNorLost(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		path := filepath.Join(t.TempDir(), "f")
		for range 50 {
			f := rig.Must(files.Create(r.Ctx, path))
			var accepted atomic.Int64
			var writers sync.WaitGroup
			for range 4 {
				writers.Go(func() {
					for rig.Err(f.Write([]byte("x"))) == nil {
						want := accepted.Add(1)
						if info, err := f.Stat(); err == nil && info.Size() < want {
							t.Errorf("Stat saw %d bytes after %d were written", info.Size(), want)
						}
						if want == 20 {
							rig.Is(t, f.Close(), nil)
						}
					}
				})
			}
			writers.Wait()
			rig.Equal(t, rig.Must(os.Stat(path)).Size(), accepted.Load())
		}
	})
}
