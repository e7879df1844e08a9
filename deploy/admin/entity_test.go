package admin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/apipb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func (f *fixture) etag(target string) string {
	f.t.Helper()
	return f.expect(200, "GET "+target, "").Header().Get("ETag")
}

func TestAnEntityIsShownWithNoHost(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		host := f.hostWallets()
		long := strings.Repeat("long", 50) // so that it is a record of its own
		testutil.Must(deposit.Request(f.Ctx, "a", 5))
		testutil.Must(plan.Request(f.Ctx, "a", long))
		testutil.OK(t, charge.Send(f.Ctx, "a", "<b>"))
		settle()
		f.undeploy(host)
		testutil.OK(t, deposit.Send(f.Ctx, "a", 7, eventbus.Header("from", "till")))

		view := get[entityView](f, "/kinds/wallet/a")
		testutil.Equal(t, string(view.State), `{"balance":5}`)
		testutil.Equal(t, f.etag("/kinds/wallet/a"), fmt.Sprintf(`"%d"`, view.Version))
		testutil.Equal(t, view.Owner+view.OwnerError, "")
		often, once, sent, stuck := view.Reminders[0], view.Reminders[1], view.Inbox[0], view.Stuck[0]
		testutil.Are(t, []string{often.Name, often.Schedule, often.Due}, "often", "@every 2m", "2000-01-01T00:02:00Z")
		testutil.Are(t, []string{once.Method, once.Due, string(once.Body)}, "notify", "2000-01-01T00:01:00Z", `"`+long+`"`)
		testutil.Are(t, []string{sent.Method, string(sent.Body), sent.Headers["from"]}, "deposit", "7", "till")
		testutil.Are(t, []any{stuck.Method, stuck.Parked, stuck.Code, stuck.Error}, "charge", true, 402, "no funds")
		testutil.Equal(t, string(stuck.Body), `"\u003cb\u003e"`)
		testutil.Equal(t, get[[]item](f, "/kinds/wallet/a/reminders?limit=1")[0].Name, "often")
		testutil.Has(t, f.text("GET /kinds/wallet/nobody"), `"version":0,"state":null`, `"reminders":[],"inbox":[],"stuck":[]`)
		f.expect(503, "PUT /kinds/wallet/a", "{}", "If-Match", f.etag("/kinds/wallet/a"))
	})
}

func TestAStateIsReplacedOnlyIfItsVersionMatchesAndItFits(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		const put = "PUT /kinds/wallet/a"
		testutil.Must(deposit.Request(f.Ctx, "a", 1))
		stale := f.etag("/kinds/wallet/a")
		testutil.Must(deposit.Request(f.Ctx, "a", 1))
		current := f.etag("/kinds/wallet/a")
		f.expect(428, put, `{"balance":9}`)
		f.expect(428, put, `{"balance":9}`, "If-Match", "*")
		f.expect(412, put, `{"balance":9}`, "If-Match", stale)
		f.expect(412, put, `{"balance":9}`, "If-Match", `"0"`)
		f.expect(412, put, `{"balance":9}`, "If-Match", `"soon"`)
		f.expect(422, put, `{"balance":"nine"}`, "If-Match", current)
		f.expect(422, put, `{"credit":9}`, "If-Match", current)
		f.expect(400, put, `{"balance":`, "If-Match", current)
		f.expect(400, put, "", "If-Match", current)
		f.expect(413, put, strings.Repeat(" ", 4<<20)+"{}", "If-Match", current)
		testutil.Equal(t, f.balance("a"), 2)

		w := f.expect(200, put, `{ "balance": 424242 }`, "If-Match", current)
		testutil.Has(t, w.Body.String(), `"state":{"balance":424242}`)
		testutil.Equal(t, w.Header().Get("ETag"), f.etag("/kinds/wallet/a"))
		testutil.Equal(t, f.balance("a"), 424242)
		f.expect(412, put, `{"balance":9}`, "If-Match", current)
		f.expect(200, "PUT /kinds/wallet/new", `{"balance":3}`, "If-Match", `"0"`)
		testutil.Equal(t, f.balance("new"), 3)
		testutil.Has(t, f.Log(), `carried out" verb=replace kind=wallet key=a remote=192.0.2.1`)
		testutil.Equal(t, strings.Contains(f.Log(), "424242"), false)
	})
}

func TestAStateThatTheHostCannotReadIsShownAndMended(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		type older struct{ Coins int }
		kind := entity.NewKind[older]("wallet")
		fill := entity.NewMethod[int, int](kind, "fill")
		host := f.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx, fill.Handle(func(t *entity.Turn[older], n int) (int, error) {
				t.State.Coins = n
				return n, nil
			}))
		})
		testutil.Must(fill.Request(f.Ctx, "a", 4))
		f.undeploy(host)
		f.hostWallets()
		testutil.Is(t, testutil.Err(deposit.Request(f.Ctx, "a", 1)), entity.ErrSchema)
		testutil.Equal(t, string(get[entityView](f, "/kinds/wallet/a").State), `{"Coins":4}`)
		f.expect(200, "PUT /kinds/wallet/a", `{"balance":4}`, "If-Match", f.etag("/kinds/wallet/a"))
		testutil.Equal(t, f.balance("a"), 4)
	})
}

func TestAProtobufStateIsJSONWhileItHasAHost(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		kind := entity.NewKind[apipb.Mixin]("mixin")
		name := entity.NewMethod[int, string](kind, "name")
		host := f.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx, name.Handle(func(t *entity.Turn[apipb.Mixin], _ int) (string, error) { return t.State.GetName(), nil }))
		})
		f.expect(200, "PUT /kinds/mixin/a", `{"name":"salt"}`, "If-Match", `"0"`)
		testutil.Equal(t, testutil.Must(name.Request(f.Ctx, "a", 0)), "salt")
		testutil.Has(t, string(get[entityView](f, "/kinds/mixin/a").State), `"name":"salt"`)
		f.undeploy(host)
		view := get[entityView](f, "/kinds/mixin/a")
		testutil.Are(t, []string{string(view.State), string(view.StateBase64)}, "null", "\n\x04salt")
		testutil.Has(t, view.Unreadable, "only a host")
	})
}

func TestAPurgeLeavesNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.Must(deposit.Request(f.Ctx, "a", 5))
		testutil.Must(plan.Request(f.Ctx, "a", "x"))
		testutil.OK(t, charge.Send(f.Ctx, "a", "x"))
		settle()
		f.expect(400, "DELETE /kinds/wallet/a", "", "If-Match", `"1"`)
		f.expect(200, "DELETE /kinds/wallet/a", "")
		testutil.Has(t, f.text("GET /kinds/wallet/a"), `"version":0,"state":null`, `"purging":false`, `"reminders":[],"inbox":[],"stuck":[]`)
		testutil.Has(t, f.Log(), `carried out" verb=purge kind=wallet key=a`)
	})
}

func TestKeysOfAnyBytes(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		mux := http.NewServeMux()
		mux.Handle("/admin/", f.handler)
		f.handler = mux
		keys := []string{
			"/", "a/b", "a//b/", "a/../b", ".", "..", "%", "%2F", "a+b c", "?x=1#y&z", "\x00", "\xff", "\xfe", "\uFFFD", "é", "a\nb", "-",
			"kinds", "stuck", "a/inbox", "readyz", "snapshot.json", "backup", strings.Repeat("\xff", 512),
		}
		for i, key := range keys {
			testutil.Must(deposit.Request(f.Ctx, key, i+1))
			testutil.OK(t, charge.Send(f.Ctx, key, "x"))
		}
		settle()
		listed, _ := f.all("/admin/kinds/wallet?limit=5")
		testutil.Equal(t, len(listed), len(keys))
		for _, entry := range listed {
			key := testutil.Must(url.PathUnescape(entry.EscapedKey))
			path := "/admin/kinds/wallet/" + entry.EscapedKey
			view := get[entityView](f, path)
			testutil.Equal(t, string(view.State), fmt.Sprintf(`{"balance":%d}`, slices.Index(keys, key)+1))
			testutil.Equal(t, f.text("GET /admin/kinds/wallet/-?key="+entry.EscapedKey), f.text("GET "+path))
			f.expect(200, "POST "+path+"/stuck/"+view.Stuck[0].ID+"/drop", "")
			f.expect(200, "PUT "+path, `{"balance":-1}`, "If-Match", f.etag(path))
			testutil.Equal(t, f.balance(key), -1)
			f.expect(200, "DELETE "+path, "")
		}
		testutil.Equal(t, f.text("GET /admin/kinds/wallet"), "[]")
	})
}

func TestAnEscapedSlashBesideAByteThatTheClientLeftAlone(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.Equal(t, get[entityView](f, "/kinds/wallet/a|b%2Finbox").Key, "a|b/inbox")
	})
}

func TestListsAreBoundedByCountAndByBytes(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for i := range 250 {
			testutil.OK(t, deposit.Send(f.Ctx, "many", i))
		}
		for range 5 {
			testutil.OK(t, notify.Send(f.Ctx, "large", strings.Repeat("x", 400<<10)))
		}
		testutil.Equal(t, f.text("GET /kinds"), `[{"name":"wallet"}]`) // though it has never had a host
		view := get[entityView](f, "/kinds/wallet/many")
		testutil.Equal(t, len(view.Inbox), 100)
		rest, pages := f.all("/kinds/wallet/many/inbox?after=" + view.More["inbox"])
		testutil.Are(t, []int{len(rest), pages}, 150, 2)
		for i, sent := range append(view.Inbox, rest...) {
			testutil.Equal(t, string(sent.Body), fmt.Sprint(i))
		}
		large, pages := f.all("/kinds/wallet/large/inbox")
		testutil.Are(t, []int{len(large), pages}, 5, 2)
	})
}

func TestAVolatileKindIsListedWithNoStore(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := newFixture(t, r)
		kind := entity.NewVolatileKind[int]("lobby")
		join := entity.NewMethod[int, int](kind, "join")
		f.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx, join.Handle(func(*entity.Turn[int], int) (int, error) { return 0, nil }))
		})
		testutil.Equal(t, f.text("GET /kinds"), `[{"name":"lobby","volatile":true}]`)
		testutil.Equal(t, f.text("GET /workflows"), "[]")
		testutil.Has(t, f.expect(404, "GET /kinds/lobby/a", "").Body.String(), "volatile")
		testutil.Has(t, f.expect(404, "GET /backup", "").Body.String(), "there is no store")
	})
}

func TestAFailingReminderAndOccurrenceHaveTheirBodiesAndCanBeDropped(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.Must(plan.Request(f.Ctx, "a", "hello"))
		time.Sleep(2 * time.Minute)
		settle()
		stuck := get[[]item](f, "/kinds/wallet/a/stuck")
		testutil.Equal(t, len(stuck), 2)
		for _, d := range stuck {
			testutil.Equal(t, string(d.Body), `"hello"`)
			f.expect(200, "POST /kinds/wallet/a/stuck/"+d.ID+"/drop", "")
		}
		view := get[entityView](f, "/kinds/wallet/a")
		testutil.Are(t, []int{len(view.Stuck), len(view.Reminders)}, 0, 1)
		testutil.Equal(t, view.Reminders[0].Due, "2000-01-01T00:04:00Z")
	})
}

func TestAStateIsNotAlteredOnItsWayIn(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		kind := entity.NewKind[string]("note")
		read := entity.NewMethod[int, string](kind, "read")
		f.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx, read.View(func(t *entity.Turn[string], _ int) (string, error) { return *t.State, nil }))
		})
		for _, body := range []string{`"\ud83d"`, "\"\xff\""} {
			testutil.Has(t, f.expect(400, "PUT /kinds/note/a", body, "If-Match", `"0"`).Body.String(), "Unicode")
		}
		f.expect(200, "PUT /kinds/note/a", "\uFEFF"+`"\ud83d\ude00"`, "If-Match", `"0"`)
		testutil.Equal(t, testutil.Must(read.Request(f.Ctx, "a", 0)), "😀")
	})
}

func TestOnlyARefusalOfAWriteIsAConflict(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets(entity.Intercept(func(_ context.Context, call entity.Call, _ func() error) error {
			if call.Key == "held" {
				return &eventbus.Failure{Code: 403, Message: "under a legal hold"}
			}
			return errors.New("the audit trail is down")
		}))
		for _, method := range []string{"PUT", "DELETE"} {
			tag := map[string]string{"PUT": `"0"`}[method]
			testutil.Has(t, f.expect(409, method+" /kinds/wallet/held", "{}", "If-Match", tag).Body.String(), "legal hold")
			testutil.Has(t, f.expect(500, method+" /kinds/wallet/a", "{}", "If-Match", tag).Body.String(), "audit trail is down")
		}
		testutil.Has(t, f.Log(), "status=500", "audit trail is down")
	})
}

func TestEachWriteIsOneLineOfTheLogWithNothingOfAState(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		const put = "PUT /kinds/wallet/a"
		f.expect(422, put, `{"private-field":1}`, "If-Match", `"0"`)
		f.expect(422, put, `{"balance":4242.4242}`, "If-Match", `"0"`)
		f.expect(200, put, `{"balance":424242}`, "If-Match", `"0"`)
		f.expect(412, put, `{"balance":424242}`, "If-Match", `"0"`)
		f.expect(200, "GET /kinds/wallet/a", "")
		lines := slices.DeleteFunc(strings.Split(f.Log(), "\n"), func(line string) bool { return !strings.Contains(line, "an admin request") })
		testutil.Equal(t, len(lines), 4)
		testutil.Has(t, lines[0], "level=WARN", "verb=replace kind=wallet key=a", "status=422")
		testutil.Has(t, lines[2], "level=INFO", "carried out", "version=0")
		testutil.Has(t, lines[3], "level=WARN", "status=412", "has changed")
		testutil.Equal(t, strings.Contains(f.Log(), "private-field") || strings.Contains(f.Log(), "4242"), false)
	})
}

func TestAVolatileEntityIsPurged(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := newFixture(t, r)
		kind := entity.NewVolatileKind[int]("lobby")
		join := entity.NewMethod[int, int](kind, "join")
		f.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx, join.Handle(func(t *entity.Turn[int], n int) (int, error) {
				*t.State += n
				return *t.State, nil
			}))
		})
		testutil.Must(join.Request(f.Ctx, "a", 5))
		f.expect(200, "DELETE /kinds/lobby/a", "")
		testutil.Equal(t, testutil.Must(join.Request(f.Ctx, "a", 1)), 1)
		f.expect(404, "DELETE /kinds/loby/a", "")
	})
}
