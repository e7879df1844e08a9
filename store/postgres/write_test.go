package postgres_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// isInDoubt checks that a commit has failed, and does not claim to know that it was not applied.
func isInDoubt(t *testing.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, storage.ErrConflict) || errors.Is(err, storage.ErrRefused) {
		t.Errorf("got %v, want an error that leaves the outcome open", err)
	}
}

// Each commit puts one key and deletes all the others, in any order. If they interleaved, two would be left.
func testCrossingCommits(t *testing.T, url string) {
	admin := connect(t, url)
	admin.run("ALTER DATABASE " + admin.Config().Database + " SET default_transaction_isolation = serializable")
	admin.run("ALTER DATABASE " + admin.Config().Database + " SET deadlock_timeout = '1h'")
	crossCommits(t, url)
}

func crossCommits(t *testing.T, url string) {
	const nodes = 4
	var running sync.WaitGroup
	for node := range nodes {
		b, random := open(t, url), rand.New(rand.NewPCG(1, uint64(node)))
		ctx := testutil.Within(t, ctx, testutil.Patience)
		running.Go(func() {
			for round := range 50 {
				p := storage.Partition{Table: storage.Inboxes, Shard: uint16(round)}
				var writes []storage.Write
				for _, i := range random.Perm(40) {
					writes = append(writes, storage.Write{Key: storage.Key{Partition: p, ID: strconv.Itoa(i)}, Delete: i != node})
				}
				_, err := b.Commit(ctx, writes)
				keys, listErr := b.Keys(ctx, storage.Range{Partition: p, Limit: 2})
				if err != nil || listErr != nil || len(keys) != 1 {
					t.Errorf("round %d left %v: %v, %v", round, keys, err, listErr)
					return
				}
			}
		})
	}
	running.Wait()
}

// A commit that waits for somebody's row has not yet locked its lease, which can be revoked meanwhile.
func testBlockedCommit(t *testing.T, url string) {
	b, other, admin := open(t, url), open(t, url), connect(t, url)
	lease := storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: "node"}
	version := testutil.Must(b.Commit(ctx, []storage.Write{storage.Put(lease, nil), put("a", "old")}))
	admin.run("BEGIN; SELECT FROM vertigo_records WHERE id = 'a' FOR UPDATE")
	done := make(chan error, 1)
	go func() { done <- commit(b, storage.Put(lease, nil).If(version), put("a", "new")) }()
	admin.await("EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
	_, err := other.Commit(testutil.Within(t, ctx, testutil.Patience), []storage.Write{storage.Put(lease, []byte("revoked")).If(version)})
	admin.run("COMMIT")
	testutil.OK(t, err)
	testutil.Is(t, testutil.Receive(t, done), storage.ErrConflict)
	testutil.Equal(t, string(get(t, b, "a").Value), "old")
}

// A trigger raises the error that the value names, on the first so many tries.
func testServerErrors(t *testing.T, url string) {
	b, admin := open(t, url), connect(t, url)
	admin.run(`CREATE SEQUENCE tries;
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('tries') <= encode(NEW.id, 'escape')::integer THEN
				RAISE 'made to fail' USING ERRCODE = encode(NEW.value, 'escape');
			END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER fail BEFORE INSERT ON vertigo_records FOR EACH ROW EXECUTE FUNCTION fail()`)
	fail := func(code, tries string) error {
		admin.run("ALTER SEQUENCE tries RESTART")
		return commit(b, put(tries, code))
	}
	for _, code := range []string{"disk_full", "read_only_sql_transaction", "insufficient_privilege", "program_limit_exceeded"} {
		testutil.Is(t, fail(code, "1"), storage.ErrRefused)
	}
	for _, code := range []string{"query_canceled", "out_of_memory", "lock_not_available", "io_error", "deadlock_detected"} {
		isInDoubt(t, fail(code, "9"))
	}
	testutil.OK(t, fail("deadlock_detected", "2"))
}

func testSweepSkipsLockedRecords(t *testing.T, url string) {
	b, admin := open(t, url), connect(t, url)
	testutil.OK(t, commit(b, storage.Write{Key: key("a"), TTL: 1}, storage.Write{Key: key("b"), TTL: math.MaxInt64}))
	admin.run("BEGIN; SELECT FROM vertigo_records FOR UPDATE")
	next, err := b.Sweep(testutil.Within(t, ctx, testutil.Patience))
	admin.run("COMMIT")
	testutil.OK(t, err)
	testutil.Equal(t, next > 0 && next < time.Minute, true)
	testutil.Equal(t, testutil.Must(b.Sweep(ctx)) > time.Hour, true)
	testutil.Equal(t, get(t, b, "a").Found, false)
	testutil.Equal(t, get(t, b, "b").TTL > time.Hour, true)
}

// The plans are made while the table is known to be tiny, and must still do for a large one.
func testCallsReadLittle(t *testing.T, url string) {
	b, admin := open(t, url), connect(t, url)
	admin.run("ALTER TABLE vertigo_records SET (autovacuum_enabled = off)")
	testutil.OK(t, commit(b, put("a", "")))
	admin.run("VACUUM ANALYZE vertigo_records")
	calls := func() {
		testutil.OK(t, errors.Join(
			commit(b, put("a", "").If(get(t, b, "a").Version), put("b", ""), storage.Delete(key("c"))),
			testutil.Err(b.Names(ctx, home.Table)),
			testutil.Err(b.Shards(ctx, home.Table, home.Name)),
			testutil.Err(b.Keys(ctx, storage.Range{Partition: home, AfterID: "5", Limit: 10})),
			testutil.Err(b.Keys(ctx, storage.Range{Partition: home, ID: "5000"})),
			testutil.Err(b.Sweep(ctx))))
	}
	calls()
	admin.run(`INSERT INTO vertigo_records (letter, name, shard, id, item, value, version, expires)
		SELECT 'e', 'kind', i % 4, i::text::bytea, '', '', 1, now() + '1 day' FROM generate_series(1, 20000) AS i`)
	calls()
	testutil.OK(t, b.Close()) // a connection reports its counts as it ends
	admin.await("NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'vertigo' AND datname = current_database())")
	admin.await("n_tup_upd >= 3 FROM pg_stat_user_tables WHERE relname = 'vertigo_records'")
	var rows int
	testutil.OK(t, admin.QueryRow(ctx, `SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
		FROM pg_stat_user_tables WHERE relname = 'vertigo_records'`).Scan(&rows))
	if rows < 10 || rows > 200 {
		t.Errorf("the calls read %d rows", rows)
	}
}
