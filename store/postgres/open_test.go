package postgres_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

func testNodesStartAtOnce(t *testing.T, url string) {
	var nodes sync.WaitGroup
	for i := range 8 {
		nodes.Go(func() {
			s, err := postgres.Open(ctx, url)
			if err == nil {
				err = errors.Join(commit(s.Backend(), put(strconv.Itoa(i), "")), s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	connect(t, url).await("(SELECT count(*) FROM vertigo_layout) = 1 AND (SELECT count(*) FROM vertigo_records) = 8")
}

func testOtherLayouts(t *testing.T, url string) {
	open(t, url)
	admin := connect(t, url)
	for _, c := range [][2]string{
		{"UPDATE vertigo_layout SET version = 2", "have layout 2, and this program knows up to 1: upgrade it"},
		{"DELETE FROM vertigo_layout", "vertigo_layout is damaged"},
		{"DROP TABLE vertigo_layout", "already exists"},
	} {
		admin.run(c[0])
		testutil.Says(t, testutil.Err(postgres.Open(ctx, url)), c[1])
	}
}

// Databases keep the tables and procedures that they were made with. A change to them needs a new layout.
func testLayout1(t *testing.T, url string) {
	pinned := string(testutil.Must(os.ReadFile("testdata/layout1.sql")))
	schema, _, _ := strings.Cut(pinned, "\n-- Records.\n")
	if schema != string(testutil.Must(os.ReadFile("layout.sql"))) {
		t.Error("layout.sql is not layout 1")
	}
	admin := connect(t, url)
	admin.run(pinned)
	b, k := open(t, url), storage.Key{Partition: storage.Partition{Table: storage.Inboxes, Name: "lot", Shard: 258}, ID: "7", Item: "\x00\xff"}
	record := testutil.Must(b.Get(ctx, []storage.Key{k}))[0]
	testutil.Equal(t, fmt.Sprintf("%s %d %v", record.Value, record.Version, record.TTL > 0), "sold 41 true")
	testutil.OK(t, commit(b, storage.Write{Key: k, Value: []byte("paid"), TTL: time.Hour}.If(41)))
	admin.await(`(letter, name, shard, id, item, value, version) = ('i', 'lot', 258, '7', '\x00ff', 'paid', 42)
		AND expires - now() BETWEEN '30 minutes' AND '61 minutes' FROM vertigo_records`)
}

// testdata/format2.sql has the rows of a store of format 2, and never changes.
func testFormat2(t *testing.T, url string) {
	admin := connect(t, url)
	admin.run(string(testutil.Must(os.ReadFile("testdata/layout1.sql"))))
	admin.run(string(testutil.Must(os.ReadFile("testdata/format2.sql"))))
	b := open(t, url)
	storagetest.HoldsFormat2(t, b)

	const rows = "SELECT letter, name, shard, id, item, value, expires FROM vertigo_records"
	admin.run("CREATE TABLE pinned AS " + rows + "; DELETE FROM vertigo_records")
	testutil.OK(t, commit(b, storagetest.Format2()...))
	admin.await("NOT EXISTS ((TABLE pinned EXCEPT " + rows + ") UNION (" + rows + " EXCEPT TABLE pinned))")
}

// By this comment every later version tells such a store from one that release 3dac072 made.
func testTheMarkOfANewStore(t *testing.T, url string) {
	open(t, url)
	var comment string
	testutil.OK(t, connect(t, url).QueryRow(ctx, "SELECT obj_description('vertigo_layout'::regclass, 'pg_class')").Scan(&comment))
	testutil.Equal(t, comment, "A Vertigo store. Only a search_path that begins with this schema chooses it.")
}

func testSchemas(t *testing.T, url string) {
	testutil.Says(t, testutil.Err(postgres.Open(ctx, url+"&search_path=a")), "creating the tables", "no schema")
	connect(t, url).run("CREATE SCHEMA a; CREATE SCHEMA b")
	a, b := open(t, url+"&search_path=a"), open(t, url+"&search_path=b")
	testutil.OK(t, commit(a, put("k", "")))
	testutil.Equal(t, get(t, a, "k").Found, true)
	testutil.Equal(t, get(t, b, "k").Found, false)
}

func withUser(url, userAndPassword string) string {
	_, rest, _ := strings.Cut(url, "@")
	return "postgres://" + userAndPassword + "@" + rest
}

func testRights(t *testing.T, url string) {
	admin, shop := connect(t, url), withUser(url, "shop:p%40ss%2Fword")
	admin.run("CREATE ROLE shop LOGIN PASSWORD 'p@ss/word'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	testutil.Says(t, testutil.Err(postgres.Open(ctx, shop)), "creating the tables", "permission denied")
	open(t, url)
	admin.run(`GRANT SELECT ON vertigo_layout TO shop; GRANT USAGE ON vertigo_versions TO shop;
		GRANT SELECT, INSERT, UPDATE, DELETE ON vertigo_records TO shop`)
	b := open(t, shop)
	testutil.OK(t, commit(b, put("a", ""), storage.Delete(key("b"))))
	testutil.OK(t, testutil.Err(b.Sweep(ctx)))
	admin.run("REVOKE INSERT ON vertigo_records FROM shop")
	testutil.Is(t, commit(b, put("a", "")), storage.ErrRefused)
}

func testWrongPassword(t *testing.T, url string) {
	_, place, _ := strings.Cut(url, "@")
	for bad, says := range map[string]string{
		withUser(url, "vertigo:hush"):                                 "password authentication failed",
		withUser(url, "vertigo") + "&password=hush":                   "password authentication failed",
		withUser(url, "vertigo:hush@hush"):                            "%40",
		withUser(url, "vertigo:12/hush"):                              "%2F",
		withUser(url, "vertigo:hush?hush"):                            "%3F",
		withUser(url, "vertigo:hush%zzhush"):                          "percent-encode",
		withUser(url, "vertigo:hush") + "&pool_max_conns=none":        "pool_max_conns",
		withUser(url, "vertigo:hush") + "&connect_timeout=soon":       "connect_timeout",
		withUser(url, "vertigo") + "&password=hush&hush":              "percent-encode",
		withUser(url, "vertigo") + "&connect_timeout=x&password=hush": "connect_timeout",
		"postgres://vertigo:hush":                                     "URL",
		"postgres://vertigo:hush/shop":                                "URL",
		"vertigo:hush@" + place:                                       "must begin with postgres://",
		"password = hush":                                             "must begin with postgres://",
		"":                                                            "must begin with postgres://",
	} {
		_, err := postgres.Open(ctx, bad)
		testutil.Says(t, err, says)
		if strings.Contains(fmt.Sprintf("%v %+v", err, err), "hush") {
			t.Errorf("the error has the password: %v", err)
		}
	}
}

func TestServerWithoutFsyncIsRefused(t *testing.T) {
	testutil.Says(t, testutil.Err(postgres.Open(ctx, testpostgres.New(t, "fsync=off").Database(t))), "fsync off")
}
