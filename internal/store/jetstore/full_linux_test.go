package jetstore_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/internal/testing/tmpfs"
)

const (
	groupSize = 8
	valueSize = 16 << 10
)

// group returns a commit that replaces the same few records, and adds one of its own.
func group(round int) []storage.Write {
	value := fmt.Sprintf("%-*d", valueSize, round)
	writes := []storage.Write{put(fmt.Sprint("round", round), value)}
	for i := range groupSize {
		writes = append(writes, put(fmt.Sprint("shared", i), value))
	}
	return writes
}

// checkWhole fails unless the store is as one commit left it, and returns which that was.
func checkWhole(t *testing.T, b storage.Backend) (round int) {
	t.Helper()
	read := func(k storage.Key) string {
		var records []storage.Record
		eventually(t, func(ctx context.Context) (err error) {
			records, err = b.Get(ctx, []storage.Key{k})
			return err
		})
		return strings.TrimSpace(string(records[0].Value))
	}
	round = testutil.Must(strconv.Atoi(read(key("shared0"))))
	for _, w := range group(round) {
		testutil.Equal(t, read(w.Key), strconv.Itoa(round))
	}
	testutil.Equal(t, read(key(fmt.Sprint("round", round+1))), "")
	return round
}

func TestLoneServerRecoversFromFullDisk(t *testing.T) {
	t.Parallel()
	tmpfs.Run(t, 32<<20, func(dir string) {
		server := testbroker.Embedded(t, filepath.Join(dir, "nats"))
		b := newStore(t, connect(t, server.URL()), 1).open()
		round := 0
		testutil.Must(commit(b, group(round)...))

		// The room runs out while a commit is staged, and then while one is applied.
		for _, spare := range []int64{0, 3 * groupSize * valueSize / 2} {
			free := tmpfs.Fill(t, dir, spare)
			var err error
			for err == nil {
				_, err = commit(b, group(round+1)...)
				if err == nil {
					round++
				}
			}
			refused := errors.Is(err, storage.ErrRefused)
			eventually(t, func(context.Context) error {
				_, err := commit(b, group(round+1)...)
				refused = refused && errors.Is(err, storage.ErrRefused)
				if err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
					return fmt.Errorf("a commit does not fail with the cause: %w", err)
				}
				if spare > 0 && server.Err() == nil {
					return errors.New("no commit has got as far as the stream")
				}
				return nil
			})
			if spare > 0 {
				testutil.Is(t, server.Err(), syscall.ENOSPC)
				testutil.Says(t, testutil.Err(b.Get(ctx, []storage.Key{key("shared0")})), syscall.ENOSPC.Error())
			}

			free()
			eventually(t, func(context.Context) error { return server.Err() })
			found := checkWhole(t, b)
			if found != round && (refused || found != round+1) {
				t.Fatalf("commit %d is there, after %d was acknowledged and the next failed (refused: %v)", found, round, refused)
			}
			round = found + 1
			eventually(t, func(ctx context.Context) error { return testutil.Err(b.Commit(ctx, group(round))) })
		}
	})
}

func TestServerOfThreeRecoversFromFullDisk(t *testing.T) {
	t.Parallel()
	tmpfs.Run(t, 32<<20, func(dir string) {
		servers := startServersIn(t, filepath.Join(dir, "nats"), t.TempDir(), t.TempDir())
		full := servers[0]
		s := newStore(t, connect(t, servers[2].URL()), 3)
		b := s.open()
		round := 0
		next := func() {
			round++
			eventually(t, func(ctx context.Context) error { return testutil.Err(b.Commit(ctx, group(round))) })
		}
		next()
		s.awaitCopies()

		free := tmpfs.Fill(t, dir, 0)
		next()
		eventually(t, func(context.Context) error {
			if full.Err() == nil {
				return errors.New("the server has not noticed that its disk is full")
			}
			return nil
		})
		testutil.Is(t, full.Err(), syscall.ENOSPC)
		next()

		free()
		eventually(t, func(context.Context) error { return full.Err() })
		s.awaitCopies()
		testutil.OK(t, servers[1].Close())
		next()
		testutil.Equal(t, checkWhole(t, b), round)
	})
}
