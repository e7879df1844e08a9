package ha_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// noPolling makes an interval longer than any test's patience, so that what happens does so at once.
var noPolling = ha.Lease(24 * time.Hour)

func (n node) register(t *testing.T, name string, start startFunc) {
	testutil.OK(t, deploy.From(n.Ctx).Register(name, func() actor.Verticle { return start }))
}

func TestADeploymentThatStopsItselfIsNotHandedOver(t *testing.T) {
	for name, before := range map[string]func(own *vertigo.Context){
		"it has only asked": deploy.StopSelf,
		"it has ended":      func(own *vertigo.Context) { deploy.StopSelf(own); <-own.Done() },
		"it is stopping": func(own *vertigo.Context) {
			stopping := make(chan struct{})
			own.OnClose(func(ctx context.Context) error { close(stopping); return vertigo.Sleep(ctx, 100*time.Millisecond) })
			deploy.StopSelf(own)
			<-stopping
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			b := s.join()
			for range 4 {
				a := s.join(ha.HandOverOnClose())
				testutil.OK(t, a.deployJob())
				before(testutil.Receive(t, s.started))
				testutil.OK(t, a.Close(t.Context()))
				testutil.Is(t, testutil.Err(b.Holder(b.Ctx, "job")), ha.ErrNotDeployed)
			}
		})
	}
}

func TestADeploymentThatHasLostOneInstanceIsHandedOver(t *testing.T) {
	s := newSite(t)
	a, b := s.join(ha.HandOverOnClose()), s.join()
	testutil.OK(t, a.deployJob(deploy.Instances(2)))
	deploy.StopSelf(<-s.started)
	testutil.OK(t, a.Close(t.Context()))
	testutil.OK(t, testutil.Err(b.Holder(b.Ctx, "job")))
}

func TestARestartingDeploymentIsHandedOver(t *testing.T) {
	s := newSite(t)
	a, b := s.join(ha.HandOverOnClose()), s.join()
	testutil.OK(t, a.deployJob(deploy.Supervise(actor.Restart(5, time.Hour))))
	own, restarting := <-s.started, make(chan struct{})
	own.OnClose(func(ctx context.Context) error { close(restarting); return vertigo.Sleep(ctx, 1500*time.Millisecond) })
	testutil.OK(t, own.Post(func() { panic("boom") }))
	<-restarting
	testutil.OK(t, a.Close(t.Context()))
	testutil.OK(t, testutil.Err(b.Holder(b.Ctx, "job")))
}

func TestDeployWaitsForAnotherNodesFirstStart(t *testing.T) {
	for _, outcome := range []error{io.ErrNoProgress, nil} {
		s := newSite(t)
		a, b := s.join(), s.join()
		starting, finish, first, second := make(chan struct{}), make(chan struct{}), make(chan error), make(chan error)
		a.register(t, "late", func(ctx *vertigo.Context) error {
			testutil.OK(t, a.Group.Deploy(ctx, "late", deploy.Worker())) // it does not wait for itself
			close(starting)
			<-finish
			return outcome
		})
		b.register(t, "late", func(*vertigo.Context) error { return nil })
		go func() { first <- a.Group.Deploy(a.Ctx, "late", deploy.Worker()) }()
		<-starting
		go func() { second <- b.Group.Deploy(b.Ctx, "late", deploy.Worker()) }()
		early := b.Group.Deploy(testutil.Within(t, b.Ctx, 200*time.Millisecond), "late", deploy.Worker())
		close(finish)
		testutil.Is(t, early, context.DeadlineExceeded)
		testutil.Is(t, <-first, outcome)
		testutil.OK(t, <-second)
		testutil.Equal(t, testutil.Must(b.Holder(b.Ctx, "late")), map[error]string{nil: a.id, io.ErrNoProgress: b.id}[outcome])
		testutil.OK(t, b.Undeploy(b.Ctx, "late")) // or the close of b would hand it to a, whose Start can run only once
	}
}

func TestAHandOverAndAnUndeployWaitForNoInterval(t *testing.T) {
	s := newSite(t)
	a, b, c := s.join(noPolling, ha.HandOverOnClose()), s.join(noPolling), s.join(noPolling, ha.Quorum(9))
	testutil.OK(t, a.deployJob())
	<-s.started
	testutil.OK(t, a.Close(t.Context()))
	testutil.Receive(t, s.started)
	testutil.Equal(t, testutil.Must(c.Holder(c.Ctx, "job")), b.id)
	testutil.OK(t, c.Undeploy(testutil.Within(t, c.Ctx, testutil.Patience), "job"))
}

func TestADeploymentThatStopsItselfEndsThoughTheQuorumIsLostMeanwhile(t *testing.T) {
	s := newSite(t)
	a, b := s.join(ha.Quorum(2), ha.Lease(rawLease)), s.join(ha.Quorum(3), ha.Lease(rawLease))
	testutil.OK(t, a.deployJob(deploy.Worker()))
	own, stopping, finish := testutil.Receive(t, s.started), make(chan struct{}), make(chan struct{})
	own.OnClose(func(context.Context) error { close(stopping); <-finish; return nil })
	deploy.StopSelf(own)
	<-stopping
	testutil.OK(t, b.Close(t.Context()))
	raw := s.rawMember()
	raw.during(a, 3, func() {})
	watch := testutil.Must(raw.conn.SubscribeSync("vertigo.default.v1.failover.group.*"))
	testutil.OK(t, raw.conn.Flush())
	close(finish)
	testutil.Must(watch.NextMsg(testutil.Patience))
	testutil.Is(t, testutil.Err(a.Holder(a.Ctx, "job")), ha.ErrNotDeployed)
}
