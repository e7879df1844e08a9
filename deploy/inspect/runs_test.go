package inspect_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var refund = workflow.New[string, string]("refund")

// bank is what the runs call. It also stands in front of their store, and may hold up reads of their lists.
type bank struct {
	storage.Backend
	isOpen, isSlow atomic.Bool
	scans          atomic.Int32
}

func (b *bank) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	if r.Table == storage.Runs {
		b.scans.Add(1)
	}
	if r.Table == storage.Runs && b.isSlow.Load() {
		time.Sleep(5 * time.Second)
	}
	return b.Backend.Scan(ctx, r, maxBytes)
}

func (b *bank) host(ctx *vertigo.Context) error {
	return refund.Host(ctx, func(r *workflow.Run, card string) (string, error) {
		_, _ = workflow.Step(r, "look up", func(context.Context, string) (string, error) { return card, nil })
		return workflow.Step(r, "pay", func(context.Context, string) (string, error) {
			switch {
			case b.isOpen.Load():
				return card, nil
			case strings.HasPrefix(r.Key, "odd"):
				panic("no such account")
			}
			return "", errors.New("the bank is closed\nuntil Monday")
		})
	})
}

type runsView struct {
	Alerts struct {
		Runs struct {
			Parked, Failing struct {
				Count int
				More  bool
			}
		}
	}
	RunsRead struct{ Old bool }
	Runs     struct {
		Total int
		Rows  []struct {
			Workflow, Key, Step, Error string
			Parked                     bool
			Attempts                   int
		}
	}
}

func runBank(t *testing.T, test func(*testing.T, *testutil.Runtime, *bank, func(query string) runsView)) {
	b := &bank{Backend: storage.NewMemory()}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		h := testutil.Must(inspect.Handler(r.Ctx))
		r.Deploy(b.host)
		test(t, r, b, func(query string) (v runsView) {
			synctest.Wait()
			body := ask(h, http.MethodGet, "/debug/vertigo?overview="+query).Body
			testutil.Equal(t, strings.Contains(body.String(), "secret"), false)
			testutil.OK(t, json.Unmarshal(body.Bytes(), &v))
			return v
		})
	}, vertigo.WithStore(storage.AsStore(b)))
}

func TestRunsInTroubleAreListedUntilTheyGoOn(t *testing.T) {
	runBank(t, func(t *testing.T, r *testutil.Runtime, b *bank, view func(string) runsView) {
		testutil.OK(t, errors.Join(refund.Start(r.Ctx, "even", "secret"), refund.Start(r.Ctx, "odd", "secret")))
		v := view("")
		testutil.Equal(t, fmt.Sprint(v.Alerts.Runs), "{{1 false} {1 false}}")
		testutil.Equal(t, fmt.Sprint(v.Runs.Rows),
			"[{refund odd pay at step \"pay\": panic: no such account true 1} {refund even pay the bank is closed\nuntil Monday false 1}]")
		testutil.Equal(t, fmt.Sprint(view("closed").Runs.Rows), fmt.Sprint(v.Runs.Rows[1:]))
		testutil.Equal(t, b.scans.Load(), 2) // the two views have shared a reading

		b.isOpen.Store(true)
		testutil.OK(t, refund.Retry(r.Ctx, "odd"))
		time.Sleep(time.Minute)
		testutil.Equal(t, b.scans.Load(), 2) // nobody has looked
		testutil.Equal(t, fmt.Sprint(view("")), "{{{{0 false} {0 false}}} {false} {0 []}}")
	})
}

func TestOnlyTheNewestRunsAreRead(t *testing.T) {
	runBank(t, func(t *testing.T, r *testutil.Runtime, b *bank, view func(string) runsView) {
		for i := range 300 {
			time.Sleep(time.Millisecond)
			testutil.OK(t, refund.Start(r.Ctx, fmt.Sprint("even-", i), "secret"))
		}
		v := view("")
		testutil.Equal(t, fmt.Sprint(v.Alerts.Runs), "{{0 false} {200 true}}")
		testutil.Equal(t, fmt.Sprint(v.Runs.Total, len(v.Runs.Rows), " ", v.Runs.Rows[0].Key), "200 10 even-299")
		testutil.Equal(t, b.scans.Load(), 2)
	})
}

func TestASlowStoreLeavesThePageItsLastRuns(t *testing.T) {
	runBank(t, func(t *testing.T, r *testutil.Runtime, b *bank, view func(string) runsView) {
		testutil.OK(t, refund.Start(r.Ctx, "odd", "secret"))
		testutil.Equal(t, view("").Runs.Total, 1)
		b.isSlow.Store(true)
		time.Sleep(time.Second)
		began := time.Now()
		v := view("")
		testutil.Equal(t, time.Since(began), 700*time.Millisecond)
		testutil.Equal(t, v.Runs.Total, 1)
		testutil.Equal(t, v.RunsRead.Old, true)
		b.isSlow.Store(false)
		time.Sleep(time.Minute)
		testutil.Equal(t, view("").RunsRead.Old, false)
	})
}
