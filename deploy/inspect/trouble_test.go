package inspect_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
	"github.com/vertigo/vertigo/store"
)

// watch looks once a second, as the page does, and returns the last view.
func watch(t *testing.T, h http.Handler, seconds int, query string) (o overview) {
	for range seconds {
		time.Sleep(time.Second)
		o, _ = view(t, h, query)
	}
	return o
}

func namesIn(l list) string {
	var names []string
	for _, row := range l.Rows {
		names = append(names, row.Name)
	}
	return strings.Join(names, " ")
}

func TestRowsChangePlacesOnlyForAClearLead(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		var rates [3]atomic.Int32
		for i := range rates {
			testutil.Must(cell(i).Consume(r.Ctx, func(eventbus.Event[int]) {}))
		}
		r.Ctx.Every(time.Second, func() {
			for i := range rates {
				for range rates[i].Load() {
					testutil.Is(t, cell(i).Send(r.Ctx, 1), nil)
				}
			}
		})
		time.Sleep(time.Second / 2)
		for _, step := range []struct {
			rates [3]int32
			want  string
		}{
			{[3]int32{120, 450, 900}, "cell.2 cell.1 cell.0"},
			{[3]int32{120, 950, 900}, "cell.2 cell.1 cell.0"},
			{[3]int32{120, 950, 600}, "cell.1 cell.2 cell.0"},
			{[3]int32{1, 0, 0}, "cell.0 cell.1 cell.2"},
		} {
			for i, rate := range step.rates {
				rates[i].Store(rate)
			}
			testutil.Equal(t, namesIn(watch(t, h, 25, "").Addresses), step.want)
		}
		for sort, want := range map[string]string{"sent": "cell.2 cell.1 cell.0", "-sent": "cell.0 cell.1 cell.2", "no+such": "cell.0 cell.1 cell.2"} {
			testutil.Equal(t, namesIn(watch(t, h, 1, "&hold=addresses.nonsense&sort=addresses."+sort).Addresses), want)
		}
	})
}

func TestAPausedViewerKeepsItsMomentUntilItIsLongUnused(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		testutil.Must(cell(0).Consume(r.Ctx, func(eventbus.Event[int]) {}))
		shown := watch(t, h, 1, "")
		paused := "&moment=" + shown.Moment
		watch(t, h, 1, paused)
		testutil.OK(t, cell(0).Send(r.Ctx, 1))
		testutil.Equal(t, watch(t, h, 20, "").Addresses.Rows[0].Sent, 1)
		time.Sleep(580 * time.Second)
		still := watch(t, h, 1, "cell"+paused)
		testutil.Equal(t, fmt.Sprint(still.Moment == shown.Moment, still.Addresses.Rows[0].Sent, still.Age), "true 0 10m2s")
		time.Sleep(time.Hour)
		testutil.Equal(t, watch(t, h, 1, paused).Moment == shown.Moment, false)
	})
}

func TestABlockIsTroubleForAMinute(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		ctx, _ := r.Instance()
		r.In(ctx, func() { firstStep(7 * time.Second) })
		o := watch(t, h, 55, "")
		testutil.Equal(t, fmt.Sprint(o.Alerts.Blocked, o.Verticles.Rows[0].Trouble), "1blocked")
		testutil.Equal(t, watch(t, h, 10, "").Alerts.Blocked, 0)
	})
}

func TestABacklogIsTroubleOnceItStandsStillOrIsAMinuteOld(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		consumer := testutil.Must(cell(0).Consume(r.Ctx, func(eventbus.Event[int]) { _ = vertigo.Sleep(r.Ctx, time.Second) }, eventbus.MaxInFlight(1)))
		consumer.Pause()
		for range 100 {
			testutil.OK(t, cell(0).Send(r.Ctx, 1))
		}
		after := func(seconds int) string {
			o := watch(t, h, seconds, "")
			return fmt.Sprint(o.Alerts.Stalled, o.Alerts.Behind, o.Addresses.Rows[0].Trouble)
		}
		testutil.Are(t, []string{after(3), after(5)}, "0 0", "1 0stalled")
		consumer.Resume()
		testutil.Are(t, []string{after(30), after(30), after(60)}, "0 0", "0 1behind", "0 0")
	})
}

var (
	purses = entity.NewKind[int]("purse")
	spend  = entity.NewMethod[int, int](purses, "spend")
)

func hostPurses(ctx *vertigo.Context) error {
	return purses.Host(ctx, spend.Handle(func(t *entity.Turn[int], amount int) (int, error) {
		if amount < 0 {
			*t.State -= amount
			return *t.State, nil
		}
		return 0, &eventbus.Failure{Code: 402, Message: "it is empty"}
	}))
}

func TestCallsThatEntitiesDoNotFinishAreTrouble(t *testing.T) {
	node := storetest.Exclusive(storage.NewMemory())
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(hostPurses)
		for i := range 5 { // which wait for nothing
			go func() {
				for _, err := range purses.Watch(r.Ctx, fmt.Sprint(i)) {
					if err != nil { // as the runtime closes
						return
					}
				}
			}()
		}
		testutil.Equal(t, watch(t, h, 70, "").Alerts.Kinds, 0)
		node.Always(storetest.Slow(10 * time.Second))
		for i := range 5 {
			go func() { _, _ = spend.Request(r.Ctx, fmt.Sprint(i), -1) }() // it only has to wait
		}
		o := watch(t, h, 8, "")
		testutil.Equal(t, fmt.Sprint(o.Alerts.Kinds, o.Kinds.Rows[0].Trouble), "1stalled")
		node.Always(storetest.Pass)
		testutil.Equal(t, watch(t, h, 30, "").Alerts.Kinds, 0)
	}, vertigo.WithStore(storage.AsStore(node)))
}

func TestWaitingForALongRunIsNoTroubleAndTheBusiestKindComesFirst(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(hostPurses)
		r.Deploy(func(ctx *vertigo.Context) error {
			return refund.Host(ctx, func(run *workflow.Run, _ string) (string, error) {
				return workflow.Step(run, "wait", func(ctx context.Context, _ string) (string, error) { return "", vertigo.Sleep(ctx, 25*time.Second) })
			})
		})
		for i := range 5 {
			testutil.OK(t, refund.Start(r.Ctx, fmt.Sprint(i), ""))
			go func() { _, _ = refund.Await(r.Ctx, fmt.Sprint(i)) }() // it only has to wait
		}
		testutil.Equal(t, watch(t, h, 20, "").Alerts.Kinds, 0)
		testutil.Equal(t, namesIn(watch(t, h, 7, "").Kinds), "workflow/refund purse")
	}, vertigo.WithStore(store.Memory()))
}

func TestAPoolThatRejectsIsTroubleForAMinute(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		pool := testutil.Must(scheduler.OpenPool(r.Ctx, "small", 1, scheduler.QueueLimit(1)))
		for range 3 {
			_ = pool.Submit(func() { time.Sleep(time.Second) }) // one at least is rejected
		}
		testutil.Are(t, []int{watch(t, h, 2, "").Alerts.Pools, watch(t, h, 65, "").Alerts.Pools}, 1, 0)
	})
}

// slowLists takes its time over the list of stuck deliveries, or fails.
type slowLists struct {
	storage.Backend
	delay atomic.Int64
	fails atomic.Bool
}

func (s *slowLists) Names(ctx context.Context, table storage.Table) ([]string, error) {
	if table == storage.Stuck && s.fails.Load() {
		return nil, fmt.Errorf("%w: the disk is on fire", storage.ErrRefused)
	}
	if table == storage.Stuck {
		time.Sleep(time.Duration(s.delay.Load()))
	}
	return s.Backend.Names(ctx, table)
}

func TestAStoreThatIsAlwaysSlowIsStillReadAndOneThatFailsLeavesItsLastRows(t *testing.T) {
	slow := &slowLists{Backend: storage.NewMemory()}
	slow.delay.Store(int64(3 * time.Second))
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(hostPurses)
		testutil.OK(t, spend.Send(r.Ctx, "ada", 1))
		after := func(seconds int) string {
			o := watch(t, h, seconds, "empty")
			return fmt.Sprint(o.Kinds.Total, o.DeliveriesRead.Old, strings.Contains(o.DeliveriesRead.Error, "on fire"))
		}
		testutil.Are(t, []string{after(1), after(3), after(1), after(9)}, "0 true false", "1 true false", "1 true false", "1 true false")
		slow.fails.Store(true)
		testutil.Equal(t, after(60), "1 true true")
		slow.delay.Store(0)
		slow.fails.Store(false)
		testutil.Equal(t, after(30), "1 false false")
	}, vertigo.WithStore(storage.AsStore(slow)))
}

func TestOnlySoManyDeliveriesAreRead(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(hostPurses)
		for i := range 2001 {
			testutil.OK(t, spend.Send(r.Ctx, fmt.Sprint(i), 1))
		}
		k := watch(t, h, 1, "empty").Kinds.Rows[0]
		testutil.Equal(t, fmt.Sprint(k.Stuck, k.More, k.Deliveries.Total), "2001 true 2000")
	}, vertigo.WithStore(store.Memory()))
}
