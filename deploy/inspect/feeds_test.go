package inspect_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

var (
	parcels = entity.NewKind[string]("parcel")
	route   = entity.NewMethod[string, string](parcels, "route")
	byDepot = entity.NewIndex(parcels, "by depot", func(depot string) (string, int64) { return depot, 0 })
)

func hostParcels(options ...entity.Option) func(*vertigo.Context) error {
	return func(ctx *vertigo.Context) error {
		return parcels.Host(ctx, append(options, route.Handle(func(t *entity.Turn[string], depot string) (string, error) {
			*t.State = depot
			return depot, nil
		}))...)
	}
}

func parcelFeed(name string, deliver func(context.Context) error) entity.Option {
	return entity.Feed(name, func(ctx context.Context, _ []entity.Change[string]) error { return deliver(ctx) })
}

func succeed(context.Context) error { return nil }

type feedsView struct {
	Alerts struct{ Feeds, Indexes int }
	Feeds  struct {
		Rows []struct{ Name, Trouble string }
	}
	Indexes struct{ Rows []inspect.Index }
}

func runParcels(t *testing.T, test func(t *testing.T, r *testutil.Runtime, view func(find string) feedsView)) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		test(t, r, func(find string) (v feedsView) {
			synctest.Wait()
			body := ask(testutil.Must(inspect.Handler(r.Ctx)), http.MethodGet, "/debug/vertigo?overview="+url.QueryEscape(find)).Body
			testutil.Equal(t, strings.Contains(body.String(), "secret"), false)
			testutil.OK(t, json.Unmarshal(body.Bytes(), &v))
			return v
		})
	}, vertigo.WithStore(store.Memory()))
}

func TestAFeedIsInTroubleWhileItFailsOrIsAMinuteBehind(t *testing.T) {
	runParcels(t, func(t *testing.T, r *testutil.Runtime, view func(string) feedsView) {
		var isMended atomic.Bool
		release := make(chan struct{})
		r.Deploy(hostParcels(parcelFeed("audit", succeed), parcelFeed("search", func(context.Context) error {
			if isMended.Load() {
				return nil
			}
			return errors.New("the catalogue is full\nsince Monday")
		}), parcelFeed("mail", func(ctx context.Context) error {
			select {
			case <-release:
			case <-ctx.Done():
			}
			return ctx.Err()
		})))
		time.Sleep(time.Second)
		testutil.Must(route.Request(r.Ctx, "a", "secret"))
		time.Sleep(50 * time.Second)
		feeds := settled(r).Feeds
		for i := range feeds {
			feeds[i].Lag = feeds[i].Lag.Round(time.Second)
		}
		testutil.Are(t, feeds,
			inspect.Feed{Kind: "parcel", Name: "audit", Served: true},
			inspect.Feed{Kind: "parcel", Name: "mail", Served: true, Lag: 50 * time.Second},
			inspect.Feed{Kind: "parcel", Name: "search", Served: true, Lag: 50 * time.Second, Error: "the catalogue is full\nsince Monday"})
		testutil.Equal(t, fmt.Sprint(view("")), "{{1 0} {[{search failing} {audit } {mail }]} {[]}}")

		time.Sleep(15 * time.Second)
		testutil.Equal(t, fmt.Sprint(view("")), "{{2 0} {[{mail behind} {search failing} {audit }]} {[]}}")
		for find, want := range map[string]string{"Catalogue full": "[{search failing}]", "parcel audit": "[{audit }]", "Monday": "[{search failing}]", "Tuesday": "[]"} {
			v := view(find)
			testutil.Equal(t, fmt.Sprint(v.Feeds.Rows), want)
			testutil.Equal(t, v.Alerts.Feeds, 2)
		}

		isMended.Store(true)
		close(release)
		time.Sleep(2 * time.Minute)
		testutil.Equal(t, fmt.Sprint(view("")), "{{0 0} {[{audit } {mail } {search }]} {[]}}")
	})
}

func TestAFeedThatNoHostHasForADayIsAbandonedUntilItIsDropped(t *testing.T) {
	runParcels(t, func(t *testing.T, r *testutil.Runtime, view func(string) feedsView) {
		d := r.Deploy(hostParcels(parcelFeed("kept", succeed), parcelFeed("old", succeed)))
		time.Sleep(time.Second)
		testutil.OK(t, d.Undeploy(r.Ctx))
		r.Deploy(hostParcels(parcelFeed("kept", succeed)))
		time.Sleep(23 * time.Hour)
		testutil.Are(t, settled(r).Feeds, inspect.Feed{Kind: "parcel", Name: "kept", Served: true}, inspect.Feed{Kind: "parcel", Name: "old"})
		time.Sleep(2 * time.Hour)
		testutil.Equal(t, fmt.Sprint(view("")), "{{1 0} {[{old abandoned} {kept }]} {[]}}")
		testutil.OK(t, parcels.DropFeed(r.Ctx, "old"))
		time.Sleep(5 * time.Second)
		testutil.Equal(t, fmt.Sprint(view("")), "{{0 0} {[{kept }]} {[]}}")
	})
}

func TestAnIndexShowsWhereItIsBuiltAndWhereItLeavesAStateOut(t *testing.T) {
	runParcels(t, func(t *testing.T, r *testutil.Runtime, view func(string) feedsView) {
		d := r.Deploy(hostParcels())
		testutil.Must(route.Request(r.Ctx, "a", "secret"))
		testutil.OK(t, d.Undeploy(r.Ctx))
		release := make(chan struct{})
		r.Deploy(hostParcels(byDepot.Maintain(), entity.Schema(1, func(int, []byte) (string, error) {
			<-release
			return "", errors.New("no such depot")
		})))
		building := view("").Indexes.Rows
		close(release)
		if len(building) != 1 || building[0].Building == 0 || building[0].Skipping != 0 {
			t.Errorf("while a state is being read, the indexes are %+v", building)
		}
		time.Sleep(5 * time.Second)
		want := inspect.Index{Kind: "parcel", Name: "by depot", Skipping: 1}
		testutil.Are(t, settled(r).Indexes, want)
		testutil.Are(t, view("depot").Indexes.Rows, want)
		testutil.Equal(t, fmt.Sprint(view("weight")), "{{0 1} {[]} {[]}}")
	})
}
