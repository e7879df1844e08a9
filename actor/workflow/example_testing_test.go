package workflow_test

// The tests and the changed workflow of docs/workflows.md, which go on from example_test.go.

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// fakeBank counts its calls.
type fakeBank struct{ charges, refunds int }

func (b *fakeBank) Charge(_ context.Context, _, booking string, _ int) (string, error) {
	b.charges++
	return "receipt for " + booking, nil
}

func (b *fakeBank) Refund(context.Context, string, string) error {
	b.refunds++
	return nil
}

func TestASilentOwnerMeansARefund(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		bank := &fakeBank{}
		k.Deploy(&agency{bank})
		err := hire.Start(k.Context(), "boat-7", 90)
		if err != nil {
			t.Fatal(err)
		}
		k.Advance(time.Hour)
		k.Reboot() // like kill -9
		k.Deploy(&agency{bank})

		_, err = hire.Await(k.Context(), "boat-7")
		if !errors.Is(err, eventbus.ErrTimeout) || bank.charges != 1 || bank.refunds != 1 {
			t.Errorf("got %v and %+v", err, *bank)
		}
	})
}

// insuringAgency is the next release of agency.
type insuringAgency struct {
	agency
	version int
	insured int
}

func (a *insuringAgency) Start(ctx *vertigo.Context) error {
	return hire.Host(ctx, a.insureAndHire, workflow.Version(a.version))
}

func (a *insuringAgency) insureAndHire(r *workflow.Run, price int) (string, error) {
	if r.Version() >= 1 {
		_, err := workflow.Step(r, "insure", a.insure)
		if err != nil {
			return "", err
		}
	}
	return a.hire(r, price)
}

func (a *insuringAgency) insure(context.Context, string) (string, error) {
	a.insured++
	return "policy", nil
}

func TestANewStepIsDeployedInTwoReleasesAndRolledBack(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		bank := &fakeBank{}
		second := &insuringAgency{agency: agency{bank}, version: 1}
		rolledBack := &insuringAgency{agency: agency{bank}}
		start := func(key string) {
			testutil.OK(t, hire.Start(k.Context(), key, 90))
			k.Advance(time.Hour)
			k.Reboot()
		}
		k.Deploy(&agency{bank})
		start("old")
		k.Deploy(second)
		start("new")

		k.Deploy(rolledBack)
		for _, key := range []string{"old", "new"} {
			testutil.OK(t, accepted.Send(k.Context(), key, true))
			testutil.Equal(t, testutil.Must(hire.Await(k.Context(), key)), "receipt for "+key)
		}
		testutil.Are(t, []int{bank.charges, second.insured, rolledBack.insured}, 2, 1, 0)
	})
}
