package inspect_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

type list struct {
	Total int
	Rows  []struct {
		Key, Name, Trouble, From, Via, Site, Error string
		To                                         []string
		Sent, Stuck                                int
		More                                       bool
		Index                                      int
		Rate                                       float64
		Instances, Deliveries                      *list
	}
}

type overview struct {
	Moment         string
	Alerts         struct{ Blocked, Stalled, Behind, Kinds, Pools int }
	DeliveriesRead struct {
		Old   bool
		Error string
	}
	State                                       string
	Age                                         time.Duration
	Instances                                   int
	Verticles, Addresses, Flows, Kinds, Blocked list
	History                                     []struct{ Handled int }
}

func view(t *testing.T, h http.Handler, query string) (o overview, size int) {
	synctest.Wait()
	body := ask(h, http.MethodGet, "/debug/vertigo?overview="+query).Body.Bytes()
	testutil.OK(t, json.Unmarshal(body, &o))
	return o, len(body)
}

func cell(i int) eventbus.Topic[int] { return eventbus.NewTopic[int](fmt.Sprint("cell.", i)) }

// startCell makes a consumer that panics at a negative number. That of instance 700 handles nothing.
func startCell(ctx *vertigo.Context) error {
	i, _ := ctx.Instance()
	consumer, err := cell(i).Consume(ctx, func(e eventbus.Event[int]) {
		if e.Body() < 0 {
			panic("negative")
		}
	}, eventbus.Capacity(2))
	if i == 700 {
		consumer.Pause()
	}
	return err
}

func TestTroubleComesFirstAndTheAnswerStaysSmall(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(startCell, deploy.Instances(1000), deploy.Supervise(actor.Restart(1, time.Hour)))
		testutil.OK(t, errors.Join(cell(800).Send(r.Ctx, -1), cell(900).Send(r.Ctx, -1), cell(900).Send(r.Ctx, -1)))
		r.Ctx.Every(100*time.Millisecond, func() { testutil.Is(t, cell(42).Send(r.Ctx, 1), nil) })
		time.Sleep(2*time.Minute + 50*time.Millisecond)
		testutil.OK(t, errors.Join(cell(700).Send(r.Ctx, 1), cell(700).Send(r.Ctx, 1)))
		testutil.Is(t, cell(700).Send(r.Ctx, 1), eventbus.ErrFull)
		o, _ := view(t, h, "")
		time.Sleep(time.Second)

		o, size := view(t, h, "&open="+o.Verticles.Rows[0].Key)
		testutil.Equal(t, size < 25_000, true)
		var first []string
		for _, in := range o.Verticles.Rows[0].Instances.Rows[:5] {
			first = append(first, fmt.Sprint(in.Index, in.Trouble))
		}
		testutil.Are(t, first, "900failed", "700refusing", "800restarted", "42", "0")
		testutil.Are(t, []int{o.Instances, len(o.History)}, 999, 61)
		testutil.Are(t, []string{o.Addresses.Rows[0].Name, o.Addresses.Rows[1].Name}, "cell.700", "cell.42")
		testutil.Equal(t, o.Addresses.Rows[1].Rate, 10)
		failure := settled(r).Failures[0]
		testutil.Equal(t, fmt.Sprint(failure.Instance, failure.Restarts, failure.Text), "900 1panic: negative")

		testutil.OK(t, r.Close(t.Context()))
		time.Sleep(5 * time.Second)
		o, _ = view(t, h, "cell.42")
		testutil.Equal(t, fmt.Sprint(o.State, " ", o.Age, " ", o.Addresses.Rows[0].Rate, o.Flows.Total), "closed 5s 0 0")
	}, vertigo.WithEventLoops(1))
}

func TestAnExactMatchComesFirstAndEveryRowCanBeReached(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(startCell, deploy.Instances(500))
		testutil.Is(t, cell(1000).Send(r.Ctx, 1), eventbus.ErrNoHandlers)
		o, _ := view(t, h, "CELL.1")
		testutil.Are(t, []string{o.Addresses.Rows[0].Name, o.Addresses.Rows[1].Name}, "cell.1", "cell.1000")
		testutil.Are(t, []int{o.Addresses.Total, o.Verticles.Total}, 112, 0)
		for _, find := range []string{"234", "%23234", "instance+234", "startcell+%23234"} {
			o, _ = view(t, h, find)
			testutil.Equal(t, o.Verticles.Rows[0].Instances.Rows[0].Index, 234)
		}
		seen := map[string]bool{}
		for page := -1; page < 40; page++ { // past both ends
			o, _ = view(t, h, fmt.Sprint("&page=addresses.", page))
			for _, a := range o.Addresses.Rows {
				seen[a.Name] = true
			}
		}
		testutil.Equal(t, len(seen), 501)
	})
}

func startTicker(ctx *vertigo.Context) error {
	ctx.Every(100*time.Millisecond, func() { _ = errors.Join(cell(0).Send(ctx, 1), cell(1).Publish(ctx, 1), jobs.Send(ctx, "")) })
	return nil
}

func TestFlowsAreCountedOnlyWhileSomebodyLooks(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		cells, ticker := r.Deploy(startCell, deploy.Instances(2)), r.Deploy(startTicker)
		flows := &testutil.Must(core.From(r.Ctx)).Runtime().Flows
		time.Sleep(time.Minute + 50*time.Millisecond)
		ask(h, http.MethodGet, "/snapshot.json")
		testutil.Equal(t, flows.Window(), nil)

		view(t, h, "")
		time.Sleep(time.Second)
		o, _ := view(t, h, "")
		var rows []string
		for _, f := range o.Flows.Rows {
			rows = append(rows, fmt.Sprintf("%s %v %s %v", f.From, f.To, f.Via, f.Rate))
		}
		testutil.Are(t, rows, ticker.Name()+" ["+cells.Name()+"] cell.0 20", ticker.Name()+" [no consumer] jobs 10")
		time.Sleep(7 * time.Second)
		testutil.Equal(t, flows.Window(), nil)
	})
}

//go:noinline
func firstStep(d time.Duration) { time.Sleep(d) }

//go:noinline
func secondStep(d time.Duration) { time.Sleep(d) }

func TestEachBlockIsOneReportWithItsLengthAndItsLatestStack(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		ctx, _ := r.Instance()
		for _, second := range []time.Duration{2500 * time.Millisecond, 0} {
			time.Sleep(1234 * time.Millisecond)
			r.In(ctx, func() {
				firstStep(3*time.Second + second*3/5)
				secondStep(second)
			})
		}
		time.Sleep(time.Second)
		var reports []string
		o, _ := view(t, h, "")
		for i, b := range settled(r).Blocked {
			function, _, _ := strings.Cut(o.Blocked.Rows[i].Site, " ")
			reports = append(reports, fmt.Sprint(b.Count, " ", b.For, " ", function))
		}
		testutil.Are(t, reports, "1 3s inspect_test.firstStep", "1 7s inspect_test.secondStep")
	}, vertigo.WithEventLoops(1))
}

func TestAKindShowsItsKeysCommitsAndStuckDeliveries(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		wallets := entity.NewKind[int]("wallet")
		pay := entity.NewMethod[int, int](wallets, "pay")
		r.Deploy(func(ctx *vertigo.Context) error {
			return wallets.Host(ctx, pay.Handle(func(*entity.Turn[int], int) (int, error) { panic("overdrawn") }))
		})
		for i := range 25 {
			testutil.OK(t, pay.Send(r.Ctx, fmt.Sprint("key-", i), 1))
		}
		time.Sleep(time.Second)
		k := settled(r).Kinds[0]
		testutil.Are(t, []int{k.Shards, k.Parked, int(k.Commits)}, 128, 25, 25)

		o, _ := view(t, h, "")
		keys := map[string]bool{}
		for page := 1; page <= 4; page++ {
			opened, _ := view(t, h, fmt.Sprintf("&open=%s&page=%[1]s.%d", o.Kinds.Rows[0].Key, page))
			testutil.Equal(t, opened.Kinds.Rows[0].Deliveries.Total, 25)
			for _, d := range opened.Kinds.Rows[0].Deliveries.Rows {
				keys[d.Key] = true
				testutil.Has(t, d.Error, "overdrawn")
			}
		}
		testutil.Equal(t, len(keys), 25)
	}, vertigo.WithStore(store.Memory()))
}

func TestEveryInstanceThatPanicsAtOnePlaceIsMarked(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(startCell, deploy.Instances(100))
		testutil.OK(t, errors.Join(cell(10).Send(r.Ctx, -1), cell(20).Send(r.Ctx, -1), cell(30).Send(r.Ctx, -1)))
		marked := func() (instances []string) {
			o, _ := view(t, h, "")
			for _, in := range o.Verticles.Rows[0].Instances.Rows {
				instances = append(instances, fmt.Sprint(in.Index, in.Trouble))
			}
			return instances
		}
		testutil.Are(t, marked(), "10panicked", "20panicked", "30panicked")
		time.Sleep(2 * time.Minute)
		testutil.Equal(t, len(marked()), 0)
	})
}

func TestOldRefusalsAreNoTroubleWhenThePageIsServedLate(t *testing.T) {
	for age, want := range map[time.Duration]string{time.Second: "refusing", time.Hour: ""} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			testutil.Is(t, cell(1).Send(r.Ctx, 1), eventbus.ErrNoHandlers)
			time.Sleep(age)
			o, _ := view(t, testutil.Must(inspect.Handler(r.Ctx)), "cell.1")
			testutil.Equal(t, o.Addresses.Rows[0].Trouble, want)
		})
	}
}
