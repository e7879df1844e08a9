package postgres_test

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// BenchmarkCommit writes groups of 256-byte values, each with a conditional write as a runtime's has, beside a bare
// upsert of the same into a table with one key.
func BenchmarkCommit(b *testing.B) {
	server, value := testpostgres.New(b), make([]byte, 256)
	for _, n := range []int{1, 256} {
		report := func(b *testing.B) { b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "writes/s") }
		b.Run(fmt.Sprint("bare/", n), func(b *testing.B) {
			conn := connect(b, server.Database(b))
			conn.run("CREATE TABLE bare (key bytea PRIMARY KEY, value bytea NOT NULL)")
			var keys, values [][]byte
			for i := range n {
				keys, values = append(keys, []byte(strconv.Itoa(i))), append(values, value)
			}
			for b.Loop() {
				testutil.Must(conn.Exec(ctx, `INSERT INTO bare SELECT * FROM unnest($1::bytea[], $2::bytea[])
					ON CONFLICT (key) DO UPDATE SET value = excluded.value`, pgx.QueryExecModeCacheStatement, keys, values))
			}
			report(b)
		})
		b.Run(fmt.Sprint("store/", n), func(b *testing.B) {
			backend := open(b, server.Database(b))
			writes := []storage.Write{put("lease", "").If(0)}
			for i := range n {
				writes = append(writes, storage.Put(key(strconv.Itoa(i)), value))
				writes[i+1].Key.Shard = uint16(i % 128)
			}
			for b.Loop() {
				writes[0].Version = testutil.Must(backend.Commit(ctx, writes))
			}
			report(b)
		})
	}
}

// BenchmarkList lists in a store of 1,000,000 entities.
func BenchmarkList(b *testing.B) {
	url := testpostgres.New(b).Database(b)
	backend := open(b, url)
	connect(b, url).run(`INSERT INTO vertigo_records (letter, name, shard, id, item, value, version)
		SELECT 'e', 'kind', i % 128, i::text::bytea, '', 'value', 1 FROM generate_series(1, 1000000) AS i`)
	for name, list := range map[string]func() error{
		"128 shards": func() error { return testutil.Err(backend.Shards(ctx, home.Table, home.Name)) },
		"no shards":  func() error { return testutil.Err(backend.Shards(ctx, storage.Inboxes, home.Name)) },
		"names":      func() error { return testutil.Err(backend.Names(ctx, home.Table)) },
		"100 keys": func() error {
			return testutil.Err(backend.Keys(ctx, storage.Range{Partition: home, AfterID: "5", Limit: 100}))
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				testutil.OK(b, list())
			}
		})
	}
}

func BenchmarkPage(b *testing.B) {
	server := testpostgres.New(b)
	storagetest.BenchmarkPage(b, func(b *testing.B) storage.Backend { return open(b, server.Database(b)) })
}

func BenchmarkDrain(b *testing.B) {
	server := testpostgres.New(b)
	storagetest.BenchmarkDrain(b, func(b *testing.B) storage.Backend { return open(b, server.Database(b)) })
}

// BenchmarkSearchForMail lists the inboxes of 200 kinds that have a million sends, and again once those are deleted
// and before any vacuum.
func BenchmarkSearchForMail(b *testing.B) {
	url := testpostgres.New(b).Database(b)
	backend := open(b, url)
	conn := connect(b, url)
	conn.run("ALTER TABLE vertigo_records SET (autovacuum_enabled = false)")
	for _, step := range []struct{ name, sql string }{
		{"stored", `INSERT INTO vertigo_records (letter, name, shard, id, item, value, version)
			SELECT 'i', (i / 5000)::text::bytea, i % 128, 'key', i::text::bytea, 'value', 1 FROM generate_series(0, 999999) AS i`},
		{"deleted", "DELETE FROM vertigo_records WHERE letter = 'i'"},
		{"vacuumed", "VACUUM ANALYZE vertigo_records"},
	} {
		conn.run(step.sql)
		b.Run(step.name+"/names", func(b *testing.B) {
			testutil.Must(backend.Names(ctx, storage.Inboxes)) // which marks the index's dead entries
			for b.Loop() {
				testutil.Must(backend.Names(ctx, storage.Inboxes))
			}
		})
		b.Run(step.name+"/shards", func(b *testing.B) {
			for b.Loop() {
				testutil.Must(backend.Shards(ctx, storage.Inboxes, "7"))
			}
		})
	}
}

// BenchmarkCalls has the commits and reads of 64 callers on hot keys, with and without IDs.
func BenchmarkCalls(b *testing.B) {
	server := testpostgres.New(b)
	b.Run("direct", func(b *testing.B) { benchmarkCalls(b, server.Database) })
	b.Run("pooled", func(b *testing.B) { benchmarkCalls(b, server.Pooler(b, 4).Database) })
}

func benchmarkCalls(b *testing.B, newDatabase func(testing.TB) string) {
	const callers = 64
	backend := open(b, newDatabase(b))
	state := make([]byte, 256)
	lease := storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: "node"}, nil).If(0)
	receipt := func(caller int) storage.Key {
		partition := storage.Partition{Table: storage.Receipts, Name: home.Name, Shard: uint16(caller)}
		return storage.Key{Partition: partition, ID: strconv.Itoa(caller), Item: rand.Text()}
	}
	for _, withIDs := range []bool{false, true} {
		b.Run(fmt.Sprint("commit/IDs=", withIDs), func(b *testing.B) {
			for b.Loop() {
				writes := []storage.Write{lease}
				for i := range callers {
					writes = append(writes, storage.Put(key(strconv.Itoa(i)), state))
					if withIDs {
						writes = append(writes, storage.Write{Key: receipt(i), Value: state[:32], TTL: time.Hour})
					}
				}
				lease.Version = testutil.Must(backend.Commit(ctx, writes))
			}
		})
	}
	for _, n := range []int{2, 128} {
		b.Run(fmt.Sprint("missing/", n), func(b *testing.B) {
			var keys []storage.Key
			for i := range n {
				keys = append(keys, receipt(i/2))
			}
			for b.Loop() {
				testutil.Must(backend.Get(ctx, keys))
			}
		})
	}
}
