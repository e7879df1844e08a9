package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/admin"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

type wallet struct {
	Balance int `json:"balance"`
}

var (
	wallets = entity.NewKind[wallet]("wallet")
	deposit = entity.NewMethod[int, int](wallets, "deposit")
	// Until the fixture is mended, charge parks and notify keeps failing.
	charge = entity.NewMethod[string, int](wallets, "charge")
	notify = entity.NewMethod[string, int](wallets, "notify")
	// plan sets a reminder and a schedule, both of notify and with its body.
	plan = entity.NewMethod[string, int](wallets, "plan")
)

type fixture struct {
	*testutil.Runtime
	t        *testing.T
	handler  http.Handler
	isMended atomic.Bool
}

func allow(*http.Request, admin.Action) error { return nil }

func newFixture(t *testing.T, r *testutil.Runtime) *fixture {
	return &fixture{Runtime: r, t: t, handler: testutil.Must(admin.Handler(r.Ctx, allow))}
}

// run runs a test in virtual time, with a store and no host.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { test(t, newFixture(t, r)) }, vertigo.WithStore(store.Memory()))
}

// settle lets deliveries have their first tries.
func settle() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func (f *fixture) hostWallets(more ...entity.Option) *deploy.Deployment {
	failWith := func(err error) func(*entity.Turn[wallet], string) (int, error) {
		return func(t *entity.Turn[wallet], _ string) (int, error) {
			if !f.isMended.Load() {
				return 0, err
			}
			t.State.Balance--
			return t.State.Balance, nil
		}
	}
	return f.Deploy(func(ctx *vertigo.Context) error {
		return wallets.Host(ctx, append(more,
			deposit.Handle(func(t *entity.Turn[wallet], n int) (int, error) {
				t.State.Balance += n
				return t.State.Balance, nil
			}),
			charge.Handle(failWith(&eventbus.Failure{Code: 402, Message: "no funds"})),
			notify.Handle(failWith(errors.New("the mail server is down"))),
			plan.Handle(func(t *entity.Turn[wallet], body string) (int, error) {
				return 0, errors.Join(notify.Remind(t, "once", time.Now().Add(time.Minute), body), notify.Repeat(t, "often", "@every 2m", body))
			}),
		)...)
	})
}

func (f *fixture) undeploy(d *deploy.Deployment) { testutil.OK(f.t, d.Undeploy(context.Background())) }

func (f *fixture) balance(key string) int { return testutil.Must(deposit.Request(f.Ctx, key, 0)) }

// send takes a request as "METHOD target", and its headers as names and values in turn.
func send(h http.Handler, request, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func (f *fixture) expect(status int, request, body string, headers ...string) *httptest.ResponseRecorder {
	f.t.Helper()
	w := send(f.handler, request, body, headers...)
	if w.Code != status {
		f.t.Fatalf("%.200s gave %d, not %d: %.500s", request, w.Code, status, w.Body)
	}
	return w
}

func (f *fixture) text(request string) string {
	f.t.Helper()
	return strings.TrimSpace(f.expect(http.StatusOK, request, "").Body.String())
}

// item has the fields of all lists.
type item struct {
	ID, Key, EscapedKey, Name, Method, Reminder, Error, Due, Schedule, State, Step string

	Attempts, Code int
	Parked, Done   bool
	Body           json.RawMessage
	Headers        map[string]string
}

type entityView struct {
	Key, EscapedKey, Unreadable, Owner, OwnerError string

	State                   json.RawMessage
	StateBase64             []byte
	Version                 uint64
	Purging                 bool
	Reminders, Inbox, Stuck []item
	More                    map[string]string
}

func get[T any](f *fixture, target string) (value T) {
	f.t.Helper()
	testutil.OK(f.t, json.Unmarshal([]byte(f.text("GET "+target)), &value))
	return value
}

// all follows a list's links.
func (f *fixture) all(target string) (items []item, pages int) {
	f.t.Helper()
	path, _, _ := strings.Cut(target, "?")
	for {
		w := f.expect(http.StatusOK, "GET "+target, "")
		var page []item
		testutil.OK(f.t, json.Unmarshal(w.Body.Bytes(), &page))
		items = append(items, page...)
		pages++
		if nextQuery(w) == "" {
			return items, pages
		}
		target = path + nextQuery(w)
	}
}

func nextQuery(w *httptest.ResponseRecorder) string {
	return strings.TrimSuffix(strings.TrimPrefix(w.Header().Get("Link"), "<"), `>; rel="next"`)
}
