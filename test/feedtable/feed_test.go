package feedtable

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

var (
	sell   = entity.NewMethod[int, int](shows, "sell")
	cancel = entity.NewMethod[int, int](shows, "cancel")
)

func onSell(t *entity.Turn[show], seats int) (int, error) {
	t.State.Sold += seats
	return t.State.Sold, nil
}

func onCancel(t *entity.Turn[show], _ int) (int, error) {
	t.Delete()
	return 0, nil
}

// theatre is one life of a runtime that hosts the shows.
type theatre struct {
	t     *testing.T
	ctx   context.Context
	close func()
}

func openTheatre(t *testing.T, dir string, opts ...entity.Option) *theatre {
	rt := testutil.New(t, vertigo.WithStore(testutil.Must(disk.Open(dir))))
	h := &theatre{t, rt.Ctx, sync.OnceFunc(func() { testutil.OK(t, rt.Close(context.Background())) })}
	t.Cleanup(h.close)
	rt.Deploy(func(ctx *vertigo.Context) error {
		return shows.Host(ctx, append(opts, sell.Handle(onSell), cancel.Handle(onCancel))...)
	})
	return h
}

// call calls the shows with the numbers from first up to end.
func (h *theatre) call(method entity.Method[show, int, int], first, end int) {
	for n := first; n < end; n++ {
		testutil.Must(method.Request(h.ctx, fmt.Sprint("show-", n), n+1))
	}
}

func (h *theatre) states() map[string]show {
	states := map[string]show{}
	for key, err := range shows.Keys(h.ctx) {
		testutil.OK(h.t, err)
		states[key], _, err = shows.Get(h.ctx, key)
		testutil.OK(h.t, err)
	}
	return states
}

// awaitCopy waits until the table equals the states, of which there must be n. The server gives no signal of that.
func (h *theatre) awaitCopy(db *pgxpool.Pool, n int) {
	h.t.Helper()
	want := h.states()
	testutil.Equal(h.t, len(want), n)
	for end := time.Now().Add(testutil.Patience); ; time.Sleep(10 * time.Millisecond) {
		got, err := readTable(h.t.Context(), db)
		if err == nil && maps.Equal(got, want) {
			return
		}
		if time.Now().After(end) {
			h.t.Fatalf("the table has %v (%v), want %v", got, err, want)
		}
	}
}

func readTable(ctx context.Context, db *pgxpool.Pool) (map[string]show, error) {
	rows, err := db.Query(ctx, `SELECT key, (state->'Sold')::int FROM shows WHERE state IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	table := map[string]show{}
	var key string
	var state show
	_, err = pgx.ForEachRow(rows, []any{&key, &state.Sold}, func() error {
		table[key] = state
		return nil
	})
	return table, err
}

func newTable(t *testing.T) (*testpostgres.Server, *pgxpool.Pool) {
	server := testpostgres.New(t)
	db := testutil.Must(pgxpool.New(t.Context(), server.Database(t)))
	t.Cleanup(db.Close)
	testutil.Must(db.Exec(t.Context(), createTable))
	return server, db
}

func TestATableEqualsTheStatesThroughAnOutageAndARestart(t *testing.T) {
	server, db := newTable(t)
	dir := t.TempDir()

	h := openTheatre(t, dir)
	h.call(sell, 0, 50) // before there is a feed
	h.call(cancel, 0, 5)
	h.close()
	h = openTheatre(t, dir, tableFeed(db))
	h.awaitCopy(db, 45)

	testutil.OK(t, server.Crash())
	h.call(sell, 40, 60)
	h.call(cancel, 5, 15)
	h.call(sell, 10, 15) // these are new shows under old keys
	testutil.OK(t, server.Restart())
	h.awaitCopy(db, 50)

	testutil.OK(t, server.Crash())
	h.call(sell, 55, 70)
	h.call(cancel, 15, 20)
	h.close() // with changes that the table lacks
	testutil.OK(t, server.Restart())
	h = openTheatre(t, dir, tableFeed(db))
	h.call(sell, 15, 17)
	h.awaitCopy(db, 57)
}

func TestRepeatsAndLateChangesLeaveTheTableAsItIs(t *testing.T) {
	_, db := newTable(t)
	var given testutil.List[entity.Change[show]]
	var failed sync.Map // the keys whose first change has been failed
	losesAnswers := entity.Feed("table", func(ctx context.Context, changes []entity.Change[show]) error {
		for _, change := range changes {
			given.Add(change)
		}
		err := copyShows(ctx, db, changes)
		if _, again := failed.LoadOrStore(changes[0].Key, true); !again {
			return errors.New("the answer was lost")
		}
		return err
	})
	h := openTheatre(t, t.TempDir(), losesAnswers)
	h.call(sell, 0, 6)
	h.awaitCopy(db, 6)
	h.call(sell, 0, 6)
	h.call(cancel, 0, 4)
	h.call(sell, 0, 2)
	h.awaitCopy(db, 4)

	// A node that was frozen may write what it had long after another has gone on.
	late := given.All()
	slices.Reverse(late)
	want := h.states()
	h.close()
	testutil.OK(t, copyShows(t.Context(), db, late))
	if got := testutil.Must(readTable(t.Context(), db)); !maps.Equal(got, want) {
		t.Errorf("the table has %v, want %v", got, want)
	}
}
