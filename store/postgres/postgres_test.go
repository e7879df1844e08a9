package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

func TestMain(m *testing.M) {
	testutil.SeedProperties()
	goleak.VerifyTestMain(m)
}

func TestConformance(t *testing.T) {
	server := testpostgres.New(t)
	testConformance(t, server.Database)
}

func testConformance(t *testing.T, newDatabase func(testing.TB) string) {
	storagetest.Run(t, storagetest.Config{New: func(t *testing.T) func() (storage.Backend, error) {
		url := newDatabase(t)
		return func() (storage.Backend, error) {
			s, err := postgres.Open(t.Context(), url)
			if err != nil {
				return nil, err
			}
			return s.Backend(), nil
		}
	}})
}

var (
	ctx  = context.Background()
	home = storage.Partition{Table: storage.Entities, Name: "kind"}
)

func key(id string) storage.Key { return storage.Key{Partition: home, ID: id} }

func put(id, value string) storage.Write { return storage.Put(key(id), []byte(value)) }

func open(t testing.TB, url string) storage.Backend {
	t.Helper()
	s, err := postgres.Open(ctx, url)
	testutil.OK(t, err)
	t.Cleanup(func() { testutil.OK(t, s.Close()) })
	return s.Backend()
}

func commit(b storage.Backend, writes ...storage.Write) error {
	return testutil.Err(b.Commit(ctx, writes))
}

func get(t *testing.T, b storage.Backend, id string) storage.Record {
	t.Helper()
	records, err := b.Get(ctx, []storage.Key{key(id)})
	testutil.OK(t, err)
	return records[0]
}

// administrator is a connection with every right.
type administrator struct {
	*pgx.Conn
	t testing.TB
}

func connect(t testing.TB, url string) administrator {
	conn, err := pgx.Connect(ctx, url+"&default_query_exec_mode=exec") // which a pooler takes too
	testutil.OK(t, err)
	t.Cleanup(func() { _ = conn.Close(ctx) }) // the server may have gone
	return administrator{conn, t}
}

func (a administrator) run(sql string) {
	a.t.Helper()
	testutil.OK(a.t, testutil.Err(a.Exec(ctx, sql)))
}

// await polls until a condition holds.
func (a administrator) await(condition string) {
	a.t.Helper()
	limit, cancel := context.WithTimeout(ctx, testutil.Patience)
	defer cancel()
	for holds := false; !holds; time.Sleep(5 * time.Millisecond) {
		testutil.OK(a.t, a.QueryRow(limit, "SELECT "+condition).Scan(&holds))
	}
}

// TestServer has the tests that can share one.
func TestServer(t *testing.T) {
	server := testpostgres.New(t)
	for _, c := range []struct {
		name string
		test func(t *testing.T, url string)
	}{
		{"NodesStartAtOnce", testNodesStartAtOnce},
		{"OtherLayouts", testOtherLayouts},
		{"Layout1", testLayout1},
		{"Format2", testFormat2},
		{"TheMarkOfANewStore", testTheMarkOfANewStore},
		{"Schemas", testSchemas},
		{"FirstSchema", testFirstSchema},
		{"StoreFurtherAlongThePath", testStoreFurtherAlongThePath},
		{"Rights", testRights},
		{"WrongPassword", testWrongPassword},
		{"OneRoundTrip", testOneRoundTrip},
		{"FrozenClientHoldsNoLock", testFrozenClientHoldsNoLock},
		{"LostAnswer", testLostAnswer},
		{"SilentServer", testSilentServer},
		{"CrossingCommits", testCrossingCommits},
		{"BlockedCommit", testBlockedCommit},
		{"ServerErrors", testServerErrors},
		{"SweepSkipsLockedRecords", testSweepSkipsLockedRecords},
		{"CallsReadLittle", testCallsReadLittle},
		{"APageCostsByItsSize", testAPageCostsByItsSize},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, server.Database(t)) })
	}
}
