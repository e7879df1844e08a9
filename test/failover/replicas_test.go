package failover

import (
	"context"
	"fmt"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type idle struct{}

func (idle) Start(*vertigo.Context) error { return nil }

// A replica learns of a write after the writer does, so whoever asks one may be told that a running
// deployment does not exist.
func TestADeploymentIsKnownOnEveryServerOnceDeployReturns(t *testing.T) {
	for i, broker := range newSite(t).brokers {
		node := testutil.Must(cluster.Connect(broker.URL(), cluster.JoinTimeout(patience)))
		r := testutil.New(t, vertigo.WithCluster(node))
		t.Cleanup(func() { testutil.Is(t, r.Close(context.Background()), nil) })
		group := testutil.Must(ha.Join(testutil.Within(t, r.Ctx, patience), ha.GroupName(fmt.Sprint(i))))
		for n := range 30 {
			name := fmt.Sprint("job", n)
			testutil.OK(t, deploy.From(r.Ctx).Register(name, func() actor.Verticle { return idle{} }))
			testutil.OK(t, group.Deploy(r.Ctx, name))
			holder, err := group.Holder(r.Ctx, name)
			testutil.OK(t, err)
			testutil.Equal(t, holder, node.ID())
		}
	}
}
