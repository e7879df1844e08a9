package postgres_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

// With these settings the server would lose its last ten seconds of commits in a crash.
func TestAcknowledgedCommitsSurviveRestarts(t *testing.T) {
	server := testpostgres.New(t, "synchronous_commit=off", "wal_writer_delay=10s")
	url := server.Database(t)
	b, versions := open(t, url), map[uint64]bool{}
	for round, end := range []func() error{server.Crash, server.Stop, server.Crash} {
		var last uint64
		for i := range 20 {
			last = testutil.Must(b.Commit(ctx, []storage.Write{put("last", strconv.Itoa(round*100+i))}))
			testutil.Equal(t, versions[last], false)
			versions[last] = true
		}
		get(t, b, "last") // which leaves a connection in the pool
		testutil.OK(t, end())
		if round == 0 {
			isInDoubt(t, commit(b, put("down", "")))
			testutil.Says(t, testutil.Err(postgres.Open(ctx, url)), "connect")
		}
		testutil.OK(t, server.Restart())
		record := get(t, b, "last")
		testutil.Equal(t, string(record.Value), strconv.Itoa(round*100+19))
		testutil.Equal(t, record.Version, last)
	}
}

func TestRuntimeCountsEachCallOnceThroughCrashes(t *testing.T) {
	server := testpostgres.New(t)
	rt := testutil.New(t, vertigo.WithStore(testutil.Must(postgres.Open(ctx, server.Database(t)))))
	defer func() { testutil.OK(t, rt.Close(ctx)) }()
	counters := entity.NewKind[int]("counter")
	add := entity.NewMethod[int, int](counters, "add")
	rt.Deploy(func(ctx *vertigo.Context) error {
		return counters.Host(ctx, add.Handle(func(t *entity.Turn[int], n int) (int, error) {
			*t.State += n
			return *t.State, nil
		}))
	})

	calling, stop := context.WithCancel(rt.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	answered := make([]chan int, 4)
	for i := range answered {
		answered[i] = make(chan int)
		callers.Go(func() {
			for n := 1; calling.Err() == nil; {
				got, err := add.Request(calling, strconv.Itoa(i), 1, entity.ID(strconv.Itoa(n)))
				if err != nil {
					time.Sleep(10 * time.Millisecond)
					continue
				}
				if got != n {
					t.Errorf("call %d of key %d was answered with %d", n, i, got)
				}
				select {
				case answered[i] <- n:
				default:
				}
				n++
			}
		})
	}
	for crashes := 0; ; crashes++ {
		for _, answers := range answered {
			testutil.Receive(t, answers)
			testutil.Receive(t, answers) // the first may be from before the crash
		}
		if crashes == 2 {
			return
		}
		testutil.OK(t, server.Crash())
		testutil.OK(t, server.Restart())
	}
}
