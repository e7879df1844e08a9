package main

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/workflow"
)

// bugVariable tells a test that must fail, and so runs in a process of its own, which bug to plant.
const bugVariable = "ORDERS_BUG"

const madeUpID = "the charge ignores the step's id"

var madeUpIDs atomic.Int64

// planted are wrong ways to pay, with what the audit says of each.
var planted = map[string]struct {
	pay     func(*workflow.Run, order) error
	finding string
}{
	madeUpID: {finding: "was charged 2 times", pay: func(r *workflow.Run, o order) error {
		r.Undo("refund", refund)
		_, err := workflow.Step(r, "charge", func(ctx context.Context, _ string) (string, error) {
			return bank.do(ctx, strconv.FormatInt(madeUpIDs.Add(1), 10), r.Key, o.Total)
		})
		return err
	}},
	"the undo comes after the charge": {finding: "was charged and never refunded", pay: func(r *workflow.Run, o order) error {
		_, err := workflow.Step(r, "charge", func(ctx context.Context, id string) (string, error) {
			return bank.do(ctx, id, r.Key, o.Total)
		})
		if err == nil {
			r.Undo("refund", refund)
		}
		return err
	}},
}

func TestExploreFindsPlantedBugsAndTheSeedReplaysThem(t *testing.T) {
	bug, isChild := planted[os.Getenv(bugVariable)]
	if isChild {
		actortest.Explore(t, 200, func(t *testing.T, k *actortest.Kit) { play(t, k, false, 3, bug.pay) })
		return
	}
	if testing.Short() {
		t.Skip("it starts processes")
	}
	failing := func(env ...string) string {
		child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), env...)
		output, err := child.CombinedOutput()
		if err == nil {
			t.Fatalf("with %v, the test passed", env)
		}
		return string(output)
	}
	for name, bug := range planted {
		found := failing(bugVariable + "=" + name)
		seed := regexp.MustCompile(`VERTIGO_SEED=\d+`).FindString(found)
		t.Logf("%s: %s", name, seed)
		expectParts(t, found, bug.finding, "VERTIGO_SEED=")
		expectParts(t, failing(bugVariable+"="+name, seed), bug.finding)
	}
}

// So it takes the faults to find that one.
func TestAMadeUpIDPassesWithoutFaults(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) { play(t, k, false, 0, planted[madeUpID].pay) })
}
