package postgres_test

import (
	"context"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

// cancelWaits cancels each wait for the standby, once there is one.
const cancelWaits = "count(pg_cancel_backend(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

// replicated returns a primary that hides its warnings, its synchronous standby, and a database.
func replicated(t *testing.T) (primary, standby *testpostgres.Server, url string) {
	primary = testpostgres.New(t, "client_min_messages=error", "synchronous_commit=off", "autovacuum=off")
	url = primary.Database(t)
	standby = primary.Standby(t)
	admin := connect(t, url)
	admin.run("ALTER SYSTEM SET synchronous_standby_names = '*'")
	admin.run("SELECT pg_reload_conf()")
	admin.await("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
	return primary, standby, url
}

func TestWhatTheStandbyLacksIsNeitherAcknowledgedNorRead(t *testing.T) {
	primary, standby, url := replicated(t)
	admin := connect(t, url)
	check := func(t *testing.T, url string) {
		b := open(t, url)
		shared := storage.Key{Partition: storage.Partition{Table: storage.MapValues}, ID: t.Name()}
		receipt := storage.Key{Partition: storage.Partition{Table: storage.Receipts}, ID: "k"}
		testutil.OK(t, standby.Stop())
		testutil.OK(t, testutil.Err(b.Get(testutil.Within(t, ctx, testutil.Patience), []storage.Key{receipt})))
		for _, call := range []func() error{
			func() error { return commit(b, storage.Put(shared, []byte("new"))) },
			func() error { return testutil.Err(b.Get(ctx, []storage.Key{receipt, shared})) },
			func() error { return testutil.Err(b.Get(ctx, []storage.Key{key("k")})) }, // as a read of an entity's state does
			func() error { return testutil.Err(b.Keys(ctx, storage.Range{Partition: shared.Partition})) },
			func() error { return testutil.Err(b.Scan(ctx, storage.Range{Partition: shared.Partition}, 100)) },
		} {
			done := make(chan error, 1)
			go func() { done <- call() }()
			admin.await(cancelWaits)
			err := testutil.Receive(t, done)
			isInDoubt(t, err)
			testutil.Says(t, err, "synchronous standby")
		}
		testutil.OK(t, standby.Restart())
		testutil.Equal(t, string(testutil.Must(b.Get(ctx, []storage.Key{shared}))[0].Value), "new")
	}
	t.Run("Direct", func(t *testing.T) { check(t, url) })
	t.Run("Pooled", func(t *testing.T) { check(t, primary.Pooler(t, 2).Through(url)) })
}

func TestADepositSurvivesThePromotionOfAStandbyThatWasDown(t *testing.T) {
	primary, standby, url := replicated(t)
	rt := testutil.New(t, vertigo.WithStore(testutil.Must(postgres.Open(ctx, url))))
	defer func() { testutil.OK(t, rt.Close(ctx)) }()
	accounts := entity.NewKind[int]("account")
	deposit := entity.NewMethod[int, int](accounts, "deposit")
	rt.Deploy(func(ctx *vertigo.Context) error {
		return accounts.Host(ctx, deposit.Handle(func(t *entity.Turn[int], n int) (int, error) {
			*t.State += n
			return *t.State, nil
		}))
	})
	calling, stop := context.WithTimeout(rt.Context(), 4*testutil.Patience)
	defer stop()
	testutil.Equal(t, testutil.Must(deposit.Request(calling, "ada", 1)), 1)

	// The standby stops while the deposit's commit waits for a row, so that no renewal of the lease comes first.
	admin := connect(t, url)
	admin.run("BEGIN; SELECT FROM vertigo_records WHERE letter = 'e' FOR UPDATE")
	done := make(chan error, 2)
	request := func() { done <- testutil.Err(deposit.Request(calling, "ada", 10, entity.ID("once"))) }
	go request()
	admin.await("EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
	testutil.OK(t, standby.Crash())
	admin.run("ROLLBACK")
	go request()
	for range 4 {
		admin.await(cancelWaits)
	}
	testutil.Equal(t, len(done), 0)

	testutil.OK(t, standby.Replace(primary))
	admin = connect(t, url)
	testutil.OK(t, testutil.Receive(t, done))
	testutil.OK(t, testutil.Receive(t, done))
	admin.await("count(*) = 1 FROM vertigo_records WHERE letter = 'r'")
	testutil.Equal(t, testutil.Must(deposit.Request(calling, "ada", 100)), 111)
}
