package postgres_test

import (
	"os"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

func testFirstSchema(t *testing.T, url string) {
	testutil.OK(t, commit(open(t, url), put("k", "public")))
	testutil.Says(t, testutil.Err(postgres.Open(ctx, url+"&search_path=staging,public")), `no schema "staging"`)
	connect(t, url).run(`CREATE SCHEMA staging; CREATE SCHEMA "Odd, ""one"""`)
	for _, path := range []string{"Staging,public", "%22Odd,%20%22%22one%22%22%22,public"} {
		b := open(t, url+"&search_path="+path)
		testutil.Equal(t, get(t, b, "k").Found, false)
		testutil.OK(t, commit(b, put("k", path)))
		testutil.OK(t, testutil.Err(b.Sweep(ctx)))
	}
	testutil.Equal(t, string(get(t, open(t, url+"&search_path=staging"), "k").Value), "Staging,public")

	// The default path begins with the role's own schema, which must not hide the store when it appears.
	connect(t, url).run("CREATE SCHEMA vertigo")
	testutil.Equal(t, string(get(t, open(t, url), "k").Value), "public")
}

// A store that the first release made may be in use through any path that leads to it.
func testStoreFurtherAlongThePath(t *testing.T, url string) {
	admin := connect(t, url)
	admin.run(string(testutil.Must(os.ReadFile("testdata/layout1.sql"))))
	testutil.OK(t, commit(open(t, url), put("k", "kept")))
	admin.run("CREATE SCHEMA staging; CREATE SCHEMA vertigo")
	testutil.Says(t, testutil.Err(postgres.Open(ctx, url+"&search_path=staging,public")), "search_path=public", "search_path=staging")
	for _, path := range []string{"", "&search_path=$user,public", "&search_path=public,staging"} {
		testutil.Equal(t, string(get(t, open(t, url+path), "k").Value), "kept")
	}
	admin.run("ALTER DATABASE " + admin.Config().Database + " SET search_path = staging, public")
	testutil.Says(t, testutil.Err(postgres.Open(ctx, url)), "search_path=public")
	admin.await("count(*) = 1 FROM pg_tables WHERE tablename = 'vertigo_layout'")
}
