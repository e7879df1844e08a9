package ha_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// slowStop is a verticle whose Stop lasts until it is cancelled.
type slowStop struct {
	startFunc
	stopping chan<- struct{}
}

func (v slowStop) Stop(ctx context.Context) error {
	v.stopping <- struct{}{}
	_ = vertigo.Sleep(ctx, time.Hour)
	return nil
}

func (n node) registerSlowStop(t *testing.T, start startFunc) <-chan struct{} {
	stopping := make(chan struct{}, 64)
	testutil.OK(t, deploy.From(n.Ctx).Register("slow", func() actor.Verticle { return slowStop{start, stopping} }))
	return stopping
}

// awaitCancelled allows far more than the lease, and far less than a stop that nobody cuts short.
func awaitCancelled(t *testing.T, instance *vertigo.Context) {
	t.Helper()
	select {
	case <-instance.Done():
	case <-time.After(15 * time.Second):
		t.Error("the instance outlived its lease")
	}
}

func TestAClosingNodeThatIsCutOffStopsWithinItsLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.closeErr = context.Canceled
	n, closed := s.join(), make(chan error)
	stopping := n.registerSlowStop(t, func(ctx *vertigo.Context) error { s.started <- ctx; return nil })
	testutil.OK(t, n.Group.Deploy(n.Ctx, "slow"))
	go func() { closed <- n.Close(context.Background()) }()
	<-stopping
	testutil.OK(t, s.broker.Close())
	awaitCancelled(t, <-s.started)
	testutil.Says(t, <-closed, `Stop of "slow"`)
}

func TestAStartThatIsCutOffIsRolledBackWithinItsLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n, deployed := s.join(), make(chan error)
	n.registerSlowStop(t, func(ctx *vertigo.Context) error {
		if index, _ := ctx.Instance(); index > 0 {
			return vertigo.Sleep(ctx, time.Hour)
		}
		s.started <- ctx
		return nil
	})
	go func() { deployed <- n.Group.Deploy(n.Ctx, "slow", deploy.Instances(2)) }()
	instance := <-s.started
	testutil.OK(t, s.broker.Close())
	awaitCancelled(t, instance)
	testutil.Says(t, <-deployed, "cut short")
	n.AwaitLog("cannot reach its store")
}

func TestAFirstStartThatFailsAfterDeployHasReturnedIsLogged(t *testing.T) {
	n := newSite(t).join()
	caller, giveUp := context.WithCancel(n.Ctx)
	returned := make(chan struct{})
	testutil.OK(t, deploy.From(n.Ctx).Register("late", func() actor.Verticle {
		return startFunc(func(*vertigo.Context) error {
			giveUp()
			<-returned
			return io.ErrNoProgress
		})
	}))
	testutil.Is(t, n.Group.Deploy(caller, "late", deploy.Worker()), context.Canceled)
	close(returned)
	n.AwaitLog(io.ErrNoProgress.Error())
}

func TestAnOverlongNameLeavesTheConnectionAlone(t *testing.T) {
	n, long := newSite(t).join(), strings.Repeat("x", 5000)
	limit := testutil.Within(t, n.Ctx, 10*time.Second)
	testutil.Is(t, testutil.Err(n.Holder(limit, long)), ha.ErrNotDeployed)
	testutil.Is(t, n.Undeploy(limit, long), ha.ErrNotDeployed)
	testutil.OK(t, n.Group.Deploy(limit, "job"))
	testutil.Equal(t, ha.Token(nil), 0)
}

func TestUndeployReturnsThoughTheNameIsDeployedAgainAtOnce(t *testing.T) {
	s := newSite(t)
	a, b := s.join(), s.join()
	testutil.OK(t, a.deployJob())
	for range 8 {
		undeployed := make(chan error)
		go func() { undeployed <- b.Undeploy(testutil.Within(t, b.Ctx, 10*time.Second), "job") }()
		<-s.ended
		testutil.OK(t, a.deployJob())
		testutil.OK(t, <-undeployed)
	}
}

func TestAnUndeployedNameLeavesNothingInTheStore(t *testing.T) {
	s := newSite(t)
	n, awaitSweep := s.join(), s.watchSweeps()
	stream := testutil.Must(testutil.Must(jetstream.New(s.connect())).Stream(t.Context(), storeStream))
	var token uint64
	for range 2 {
		testutil.OK(t, n.deployJob())
		last := token
		token = ha.Token(<-s.started)
		testutil.Equal(t, token > last, true)
		testutil.OK(t, n.Undeploy(n.Ctx, "job"))
		awaitSweep()
		testutil.Equal(t, testutil.Must(stream.Info(t.Context())).State.NumSubjects, 1) // the member's key
	}
}
