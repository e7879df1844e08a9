package admin_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

// start returns a fixture in real time.
func start(t *testing.T, opt vertigo.Option) *fixture {
	r := testutil.New(t, opt)
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
	return newFixture(t, r)
}

// brokenPipe is the writer of a client that has gone.
type brokenPipe struct{ http.ResponseWriter }

func (brokenPipe) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestABackupCanBeRestored(t *testing.T) {
	short.Skip(t, "it writes to disk")
	f := start(t, vertigo.WithStore(testutil.Must(disk.Open(t.TempDir()))))
	f.hostWallets()
	testutil.Must(deposit.Request(f.Ctx, "a", 5))
	w := f.expect(200, "GET /backup", "")
	testutil.Has(t, w.Header().Get("Content-Disposition"), "attachment")
	testutil.Has(t, f.Log(), `carried out" verb=backup`)

	dir := t.TempDir()
	testutil.OK(t, disk.Restore(dir, w.Body))
	restored := start(t, vertigo.WithStore(testutil.Must(disk.Open(dir))))
	testutil.Equal(t, string(get[entityView](restored, "/kinds/wallet/a").State), `{"balance":5}`)

	defer func() {
		cause, _ := recover().(error)
		testutil.Equal(t, errors.Is(cause, http.ErrAbortHandler), true)
		testutil.Has(t, f.Log(), `failed" verb=backup`)
	}()
	f.handler.ServeHTTP(brokenPipe{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/backup", nil))
}

func TestANodeThatHostsNothingAnswersForTheCluster(t *testing.T) {
	short.Skip(t, "it starts a broker")
	broker := testbroker.Start(t)
	hostNode := testutil.Must(cluster.Connect(broker.URL()))
	host := start(t, vertigo.WithCluster(hostNode))
	host.hostWallets()
	other := start(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))))
	const key, path = "a/\x00\xff", "/kinds/wallet/a%2F%00%FF"
	for _, body := range []string{"first", "second"} {
		testutil.OK(t, charge.Send(host.Ctx, key, body))
	}
	testutil.Must(deposit.Request(other.Ctx, key, 5))
	patience := testutil.Within(t, t.Context(), time.Minute)
	for len(get[[]item](other, "/stuck/wallet?parked=true")) < 2 { // each asks the broker, and so waits a little
		testutil.OK(t, patience.Err())
	}

	testutil.Equal(t, other.text("GET /kinds"), `[{"name":"wallet"}]`)
	view := get[entityView](other, path)
	testutil.Are(t, []string{string(view.State), view.Owner}, `{"balance":5}`, hostNode.ID())
	stuck, pages := other.all(path + "/stuck?limit=1")
	testutil.Are(t, []int{len(stuck), pages}, 2, 2)
	other.expect(200, "POST "+path+"/stuck/"+stuck[0].ID+"/drop", "")
	testutil.Equal(t, other.text("POST /stuck/wallet/drop?all=true"), `{"done":1,"gone":0}`)

	tag := other.etag(path)
	other.expect(422, "PUT "+path, `{"balance":"nine"}`, "If-Match", tag)
	other.expect(413, "PUT "+path, `"`+strings.Repeat("x", 2<<20)+`"`, "If-Match", tag)
	other.expect(200, "PUT "+path, `{"balance":9}`, "If-Match", tag)
	other.expect(412, "PUT "+path, `{"balance":8}`, "If-Match", tag)
	testutil.Equal(t, host.balance(key), 9)
	other.expect(200, "DELETE "+path, "")
	testutil.Has(t, other.text("GET "+path), `"version":0,"state":null`)
}

func TestAPurgeUnderWayAndADamagedRecordAreShownAsThat(t *testing.T) {
	kept := store.Memory()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := newFixture(t, r)
		marked := &storev1.Entity{Format: records.Format, Reminders: []*storev1.Reminder{{Due: 1}}}
		testutil.Must(kept.Backend().Commit(f.Ctx, []storage.Write{
			storage.Put(records.At("wallet", "going").Entity(), records.Encode(marked)),
			storage.Put(records.At("wallet", "damaged").Entity(), []byte("\xff")),
		}))
		testutil.Has(t, f.text("GET /kinds/wallet/going"), `"purging":true`, `"reminders":[]`)
		testutil.Has(t, get[entityView](f, "/kinds/wallet/damaged").Unreadable, "does not fit")
	}, vertigo.WithStore(kept))
}
