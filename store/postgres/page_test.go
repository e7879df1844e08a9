package postgres_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// It counts blocks and not rows, since a scan that runs on past its range drops the rows inside the index.
func testAPageCostsByItsSize(t *testing.T, url string) {
	const rows, limit = 30_000, 4
	b, admin := open(t, url), connect(t, url)
	admin.run("ALTER TABLE vertigo_records SET (autovacuum_enabled = off)")
	id := func(i int) string { return fmt.Sprintf("%0400d", i) } // so long that the index has thousands of blocks
	// The index is built afterwards, so that the inserts count for nothing.
	admin.run(fmt.Sprintf(`ALTER TABLE vertigo_records DROP CONSTRAINT vertigo_records_pkey;
		INSERT INTO vertigo_records (letter, name, shard, id, item, value, version)
		SELECT 'e', 'kind', 0, lpad(i::text, 400, '0')::bytea, '', '', 1 FROM generate_series(1, %d) AS i;
		ALTER TABLE vertigo_records ADD PRIMARY KEY (letter, name, shard, id, item)`, rows))

	entries := 0
	for _, backward := range []bool{false, true} {
		for _, r := range []storage.Range{
			{},
			{AfterID: id(rows / 4), BeforeID: id(3 * rows / 4)},
			{AfterID: id(rows / 2), BeforeID: id(rows/2 + 3)},
			{AfterID: id(rows / 2), BeforeID: id(rows/2 + 1)},
		} {
			r.Partition, r.Limit, r.Backward = home, limit, backward
			entries += len(testutil.Must(b.Keys(ctx, r)))
			entries += len(testutil.Must(b.Scan(ctx, r, math.MaxInt)).Entries)
		}
	}
	testutil.Equal(t, entries, 4*(2*limit+2))

	testutil.OK(t, b.Close()) // a connection reports its counts as it ends
	admin.await("NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'vertigo' AND datname = current_database())")
	admin.await("idx_tup_read >= 40 FROM pg_stat_user_indexes WHERE indexrelname = 'vertigo_records_pkey'")
	var blocks int
	testutil.OK(t, admin.QueryRow(ctx, `SELECT idx_blks_read + idx_blks_hit FROM pg_statio_user_indexes
		WHERE indexrelname = 'vertigo_records_pkey'`).Scan(&blocks))
	if blocks < 16 || blocks > 400 {
		t.Errorf("the pages read %d blocks of the index", blocks)
	}
}
