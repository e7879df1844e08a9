package postgres_test

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestPooler(t *testing.T) {
	server := testpostgres.New(t)
	t.Run("OneSession", func(t *testing.T) { testNothingStaysInASession(t, server.Pooler(t, 1).Database(t)) })
	pooler := server.Pooler(t, 3)
	t.Run("Conformance", func(t *testing.T) {
		url := pooler.Database(t)
		testConformance(t, func(t testing.TB) string {
			schema := "s" + rand.Text()
			connect(t, url).run("CREATE SCHEMA " + schema)
			return url + "&search_path=" + schema
		})
	})
	t.Run("NodesStartAtOnce", func(t *testing.T) { testNodesStartAtOnce(t, pooler.Database(t)) })
	t.Run("FirstSchema", func(t *testing.T) { testFirstSchema(t, pooler.Database(t)) })
	t.Run("OneRoundTrip", func(t *testing.T) { testOneRoundTrip(t, pooler.Database(t)) })
	t.Run("Serializable", func(t *testing.T) {
		url := server.Database(t)
		admin := connect(t, url)
		admin.run("ALTER DATABASE " + admin.Config().Database + " SET default_transaction_isolation = serializable")
		crossCommits(t, pooler.Through(url))
	})
}

// The pooler has one session, which two stores and another program share. It sets application_name itself.
func testNothingStaysInASession(t *testing.T, url string) {
	other := connect(t, url)
	other.run("CREATE SCHEMA a; CREATE SCHEMA b; SET default_transaction_isolation = 'repeatable read'")
	describe := func() (session string) {
		testutil.OK(t, other.QueryRow(ctx, `SELECT concat_ws(' ', pg_backend_pid(),
			(SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings
				WHERE source = 'session' AND name <> 'application_name'),
			current_setting('search_path'),
			(SELECT count(*) FROM pg_prepared_statements),
			(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'))`).Scan(&session))
		return session
	}
	before := describe()
	for _, schema := range []string{"a", "b"} {
		b := open(t, url+"&search_path="+schema)
		testutil.OK(t, commit(b, put("k", schema).If(0)))
		testutil.Is(t, commit(b, put("k", "").If(0)), storage.ErrConflict)
		testutil.Equal(t, string(get(t, b, "k").Value), schema)
		testutil.OK(t, errors.Join(testutil.Err(b.Names(ctx, home.Table)), testutil.Err(b.Sweep(ctx))))
		testutil.Equal(t, describe(), before)
		other.await("value = '" + schema + "' FROM " + schema + ".vertigo_records")
	}
}
