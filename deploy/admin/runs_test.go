package admin_test

import (
	"context"
	"errors"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var ship = workflow.New[string, string]("ship")

// hostShipping has a run do as its input says, until the fixture is mended.
func (f *fixture) hostShipping() {
	f.Deploy(func(ctx *vertigo.Context) error {
		return ship.Host(ctx, func(r *workflow.Run, in string) (string, error) {
			for i := 0; in == "long" && i < 120; i++ {
				_, _ = workflow.Step(r, "pack", func(context.Context, string) (int, error) { return i, nil })
			}
			return workflow.Step(r, "post", func(context.Context, string) (string, error) {
				switch {
				case f.isMended.Load() || in == "long":
					return "posted", nil
				case in == "panic":
					panic("no address")
				}
				return "", errors.New("the post is on strike")
			})
		})
	})
}

func TestRunsAreListedShownRetriedCancelledAndPurged(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostShipping()
		for key, in := range map[string]string{"a/\xff": "panic", "b": "fail", "c": "long"} {
			testutil.OK(t, ship.Start(f.Ctx, key, in))
		}
		settle()
		testutil.Equal(t, f.text("GET /workflows"), `[{"name":"ship","kind":"workflow/ship"}]`)
		testutil.Equal(t, f.text("GET /kinds"), "[]")
		runs, pages := f.all("/workflows/ship?limit=1")
		testutil.Equal(t, pages, 3)
		testutil.Are(t, []string{runs[0].State, runs[1].State, runs[2].State, runs[1].EscapedKey}, "running", "parked", "succeeded", "a%2F%FF")
		failing := get[[]item](f, "/workflows/ship?state=failing")
		testutil.Are(t, []any{len(failing), failing[0].Key, failing[0].Step, failing[0].Error}, 1, "b", "post", "the post is on strike")
		f.expect(400, "GET /workflows/ship?state=lost", "")

		testutil.Has(t, f.text("GET /workflows/ship/a%2F%FF"), `"state":"parked"`, "no address", `"input":"panic"`)
		testutil.Has(t, f.text("GET /workflows/ship/c"), `"result":"posted"`, `"more":{"steps":`)
		steps, pages := f.all("/workflows/ship/c/steps")
		testutil.Are(t, []any{len(steps), pages, steps[120].Name, steps[120].Done}, 121, 2, "post", true)
		for _, request := range []string{"GET /workflows/ship/x", "POST /workflows/ship/x/retry", "POST /workflows/ship/x/cancel", "DELETE /workflows/ship/x"} {
			f.expect(404, request, "")
		}
		f.expect(409, "POST /workflows/ship/c/retry", "")
		f.expect(409, "DELETE /workflows/ship/b", "")
		f.expect(409, "DELETE /kinds/workflow%2Fship/b", "")
		f.expect(409, "PUT /kinds/workflow%2Fship/b", "{}", "If-Match", f.etag("/kinds/workflow%2Fship/b"))

		testutil.OK(t, ship.Start(f.Ctx, "d", "panic"))
		settle()
		testutil.Equal(t, f.text("POST /workflows/ship/d/cancel"), `{"state":"parked"}`)
		testutil.Equal(t, f.text("POST /workflows/ship/c/cancel"), `{"state":"succeeded"}`)
		testutil.Equal(t, f.text("POST /workflows/ship/b/retry"), `{"state":"running"}`)

		f.expect(200, "POST /workflows/ship/b/cancel?reason=lost+parcel", "")
		testutil.Says(t, testutil.Err(ship.Await(f.Ctx, "b")), "cancelled", "lost parcel")
		f.isMended.Store(true)
		f.expect(200, "POST /workflows/ship/a%2F%FF/retry", "")
		testutil.Equal(t, testutil.Must(ship.Await(f.Ctx, "a/\xff")), "posted")
		f.expect(200, "DELETE /workflows/ship/c", "")
		testutil.Is(t, testutil.Err(ship.Status(f.Ctx, "c")), workflow.ErrNotFound)
		testutil.Has(t, f.Log(), "verb=cancel kind=workflow/ship key=b", `reason="lost parcel"`)
	})
}
