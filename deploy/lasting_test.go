package deploy_test

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func lastingOf(ctx *vertigo.Context) string { return (*core.Context)(ctx).Group().Lasting }

// deployLasting returns a new deployment and its lasting identity.
func deployLasting(parent *vertigo.Context) (d *deploy.Deployment, id string) {
	d = testutil.Must(deploy.Func(parent, func(ctx *vertigo.Context) error {
		id = lastingOf(ctx)
		return nil
	}))
	return d, id
}

func TestAProgramHasTheSameDistinctIdentitiesAtEachStart(t *testing.T) {
	var starts [2][6]string
	for start := range starts {
		ids := &starts[start]
		testutil.Run(t, func(_ *testing.T, r *testutil.Runtime) {
			_, ids[0] = deployLasting(r.Ctx)
			_, ids[1] = deployLasting(r.Ctx)
			for parent := range 2 {
				testutil.Must(deploy.Func(r.Ctx, func(ctx *vertigo.Context) error {
					index, _ := ctx.Instance()
					err := vertigo.Sleep(ctx, time.Duration(index^start)*time.Second) // each start has another order
					_, ids[2+2*parent+index] = deployLasting(ctx)
					return err
				}, deploy.Instances(2)))
			}
		})
	}
	testutil.Equal(t, starts[0], starts[1])
	testutil.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(starts[0][:])))), len(starts[0]))
}

func TestADeploymentTakesTheLowestFreeIdentity(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var deployments [130]*deploy.Deployment
		var ids [130]string
		for i := range ids {
			deployments[i], ids[i] = deployLasting(r.Ctx)
		}
		freed := []int{129, 3, 128, 64, 63}
		for _, i := range freed {
			testutil.OK(t, deployments[i].Undeploy(r.Ctx))
		}
		for _, i := range slices.Sorted(slices.Values(freed)) {
			_, id := deployLasting(r.Ctx)
			testutil.Equal(t, slices.Index(ids[:], id), i)
		}
		_, id := deployLasting(r.Ctx)
		testutil.Equal(t, slices.Contains(ids[:], id), false)
	})
}

func TestIdentitiesOutlastAFailedStartAReplaceAndARestart(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var seen testutil.List[string]
		var latest *vertigo.Context
		family := func(failure error) scripted {
			return scripted{start: func(ctx *vertigo.Context) error {
				_, child := deployLasting(ctx)
				seen.Add(fmt.Sprintf("%x %x", lastingOf(ctx), child))
				latest = ctx
				return failure
			}}
		}
		testutil.Is(t, testutil.Err(family(io.EOF).deploy(r.Ctx)), io.EOF)
		d := testutil.Must(family(nil).deploy(r.Ctx, deploy.Supervise(actor.Restart(1, time.Minute))))
		testutil.OK(t, deploy.Replace(r.Ctx, d, family(nil).build))
		(*core.Context)(latest).Enqueue(func() { panic("restart") })
		time.Sleep(time.Minute)
		synctest.Wait()
		testutil.Equal(t, len(seen.All()), 4)
		testutil.Equal(t, len(slices.Compact(seen.All())), 1)
	})
}
