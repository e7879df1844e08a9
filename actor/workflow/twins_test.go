package workflow_test

import (
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAnAddedFieldThatDiffersOnlyInCaseIsIgnored(t *testing.T) {
	type withTwin struct {
		Total int
		Twin  int `json:"total"`
	}
	run(t, func(t *testing.T, f *fixture) {
		d := f.host(thenWait(func(r *workflow.Run) { _, _ = workflow.Step(r, "quote", returning(withTwin{7, 1})) }))
		f.start("a")
		time.Sleep(time.Minute)
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(thenWait(func(r *workflow.Run) {
			got, _ := workflow.Step(r, "quote", returning(quote{}))
			testutil.Equal(t, got.Total, 7)
		}))
		testutil.OK(t, poke.Send(f.Ctx, "a", "done"))
		f.expect("a", "done")
	})
}
