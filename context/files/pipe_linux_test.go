package files_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/files"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// holdOpen gives the pipe a peer that neither reads nor writes.
func holdOpen(t *testing.T, path string) *os.File {
	peer := testutil.Must(os.OpenFile(path, os.O_RDWR, 0))
	t.Cleanup(func() { testutil.Is(t, peer.Close(), nil) })
	return peer
}

func TestNoWaitForAPipeHoldsUpOtherFilesOrAStop(t *testing.T) {
	large := make([]byte, 1<<20)
	withFile := func(flags int, use func(*files.File) error) func(*vertigo.Context, string) error {
		return func(ctx *vertigo.Context, path string) error {
			f, err := files.OpenFile(ctx, path, flags, 0)
			if err != nil {
				return err
			}
			return errors.Join(use(f), f.Close())
		}
	}
	for name, wait := range map[string]func(*vertigo.Context, string) error{
		"ReadFile":  func(ctx *vertigo.Context, path string) error { return testutil.Err(files.ReadFile(ctx, path)) },
		"WriteFile": func(ctx *vertigo.Context, path string) error { return files.WriteFile(ctx, path, large, 0o600) },
		"Read":      withFile(os.O_RDONLY, func(f *files.File) error { return testutil.Err(io.ReadAll(f)) }),
		"Write":     withFile(os.O_WRONLY, func(f *files.File) error { return testutil.Err(f.Write(large)) }),
	} {
		for _, peer := range []string{"no peer", "a silent peer"} {
			t.Run(name+" with "+peer, func(t *testing.T) {
				t.Parallel()
				r, path := newPipe(t, vertigo.WithInternalWorkers(2))
				if peer != "no peer" {
					holdOpen(t, path)
				}
				ctx, d := r.Instance()
				outcomes := make(chan error, 20)
				for range 10 {
					testutil.OK(t, ctx.Post(func() { outcomes <- wait(ctx, path) }))
					ctx.Spawn(func(context.Context) error { outcomes <- wait(ctx, path); return nil })
				}
				r.In(ctx, func() {
					testutil.Is(t, testutil.Err(files.ReadFile(testutil.Within(t, ctx, 5*time.Second), "files.go")), nil)
				})
				testutil.Equal(t, len(outcomes), 0)
				testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 10*time.Second)))
				for range cap(outcomes) {
					testutil.Equal(t, testutil.Receive(t, outcomes) != nil, true)
				}
			})
		}
	}
}

func TestEitherEndOfAPipeMayComeFirst(t *testing.T) {
	r, path := newPipe(t)
	for _, text := range []string{"", "hello", string(bytes.Repeat([]byte("x"), 1<<20))} {
		for _, readerFirst := range []bool{true, false} {
			var both sync.WaitGroup
			ends := []func(){
				func() { testutil.Is(t, files.WriteFile(r.Ctx, path, []byte(text), 0o600), nil) },
				func() { testutil.Equal(t, string(testutil.Must(files.ReadFile(r.Ctx, path))) == text, true) },
			}
			if readerFirst {
				ends[0], ends[1] = ends[1], ends[0]
			}
			both.Add(len(ends))
			for _, end := range ends {
				testutil.OK(t, r.Ctx.Post(func() { defer both.Done(); end() }))
			}
			both.Wait()
		}
	}
}

func TestAWaitForAPipeThatIsGivenUpTakesNothing(t *testing.T) {
	r, path := newPipe(t)
	peer := holdOpen(t, path)
	ctx, d := r.Instance()
	testutil.Is(t, testutil.Err(files.ReadFile(testutil.Within(t, ctx, 20*time.Millisecond), path)), context.DeadlineExceeded)
	testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 5*time.Second)))
	testutil.Must(peer.WriteString("x"))
	testutil.Equal(t, testutil.Must(testutil.Must(files.Open(r.Ctx, path)).Read(make([]byte, 8))), 1)
}

func TestAReadOfAPipeHoldsUpNoWriteToIt(t *testing.T) {
	r, path := newPipe(t)
	f, got := testutil.Must(files.OpenFile(r.Ctx, path, os.O_RDWR, 0)), make(chan int, 1)
	testutil.OK(t, r.Ctx.Post(func() { got <- testutil.Must(f.Read(make([]byte, 8))) }))
	r.In(r.Ctx, func() {
		for range 20 { // time for the read to begin
			testutil.Must(f.Stat())
		}
		testutil.Must(f.Write([]byte("abc")))
	})
	testutil.Equal(t, testutil.Receive(t, got), 3)
}

func TestWritersWaitInOrderBeforeTheirBytesAreCopied(t *testing.T) {
	const writers, size = 100, 512 << 10
	r, path := newPipe(t)
	peer := holdOpen(t, path)
	f := testutil.Must(files.OpenFile(r.Ctx, path, os.O_WRONLY, 0))
	var chunks [writers][]byte
	for i := range chunks {
		chunks[i] = bytes.Repeat([]byte{byte(i)}, size)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, chunk := range chunks {
		testutil.OK(t, r.Ctx.Post(func() { testutil.Is(t, testutil.Err(f.Write(chunk)), nil) }))
	}
	r.In(r.Ctx, func() {})
	runtime.ReadMemStats(&after)
	testutil.Equal(t, after.TotalAlloc-before.TotalAlloc < 10*size, true)

	closed := make(chan error)
	go func() { closed <- f.Close() }() // behind the writes that are waiting
	got := make([]byte, size)
	for _, chunk := range chunks {
		testutil.Must(io.ReadFull(peer, got))
		testutil.Equal(t, bytes.Equal(got, chunk), true)
	}
	testutil.OK(t, testutil.Receive(t, closed))
}

func TestWhatAStopDropsOfAPipesWritesIsLogged(t *testing.T) {
	r, path := newPipe(t)
	holdOpen(t, path)
	ctx, d := r.Instance()
	testutil.Must(testutil.Must(files.OpenFile(ctx, path, os.O_WRONLY, 0)).Write(make([]byte, 200<<10)))
	testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 10*time.Second)))
	testutil.Has(t, r.Log(), path, "the rest is dropped")
}
