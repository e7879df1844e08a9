package ha_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

func TestMain(m *testing.M) {
	short.SkipExamples("Example")
	goleak.VerifyTestMain(m)
}

type startFunc func(*vertigo.Context) error

func (f startFunc) Start(ctx *vertigo.Context) error { return f(ctx) }

// site is a broker, and the lives that the verticle "job" has on its nodes.
type site struct {
	t              *testing.T
	broker         *testbroker.Broker
	started, ended chan *vertigo.Context
	failures       atomic.Int32 // Starts that are yet to fail
	closeErr       error        // what closing a node is to return
}

func newSite(t *testing.T) *site {
	return &site{t: t, broker: testbroker.Start(t), started: make(chan *vertigo.Context, 64), ended: make(chan *vertigo.Context, 64)}
}

const storeStream = "KV_vertigo_failover_default"

func (s *site) connect() *nats.Conn {
	client := testutil.Must(nats.Connect(s.broker.URL()))
	s.t.Cleanup(client.Close)
	return client
}

// watchSweeps returns a function that waits for the next purge of the store, which is the last step in
// forgetting a deployment. JetStream reports each call of its API once it has carried it out.
func (s *site) watchSweeps() (await func()) {
	client := s.connect()
	calls := testutil.Must(client.SubscribeSync("$JS.EVENT.ADVISORY.API"))
	testutil.OK(s.t, client.Flush())
	return func() {
		s.t.Helper()
		limit := testutil.Within(s.t, s.t.Context(), testutil.Patience)
		for {
			call, err := calls.NextMsgWithContext(limit)
			testutil.OK(s.t, err)
			if strings.Contains(string(call.Data), "$JS.API.STREAM.PURGE."+storeStream) {
				return
			}
		}
	}
}

type node struct {
	*testutil.Runtime
	*ha.Group
	id string
}

func (s *site) join(opts ...ha.Option) node {
	link := testutil.Must(cluster.Connect(s.broker.URL()))
	r := testutil.New(s.t, vertigo.WithCluster(link))
	s.t.Cleanup(func() { testutil.Is(s.t, r.Close(context.Background()), s.closeErr) })
	testutil.OK(s.t, deploy.From(r.Ctx).Register("job", func() actor.Verticle {
		return startFunc(func(ctx *vertigo.Context) error {
			if s.failures.Add(-1) >= 0 {
				return io.ErrNoProgress
			}
			ctx.OnClose(func(context.Context) error { s.ended <- ctx; return nil })
			s.started <- ctx
			return nil
		})
	}))
	return node{r, testutil.Must(ha.Join(r.Ctx, append([]ha.Option{ha.Lease(3 * time.Second)}, opts...)...)), link.ID()}
}

func (n node) deployJob(opts ...deploy.Option) error { return n.Group.Deploy(n.Ctx, "job", opts...) }

func TestOneNodeRunsItUntilAnyUndeploysIt(t *testing.T) {
	s := newSite(t)
	a, b := s.join(), s.join()
	s.failures.Store(1)
	testutil.Is(t, a.deployJob(), io.ErrNoProgress)
	testutil.OK(t, errors.Join(a.deployJob(), b.deployJob(), a.deployJob()))
	testutil.Says(t, b.deployJob(deploy.Worker()), "other options")
	testutil.Equal(t, testutil.Must(b.Holder(b.Ctx, "job")), a.id)
	testutil.OK(t, b.Undeploy(b.Ctx, "job"))
	testutil.Are(t, []int{len(s.started), len(s.ended)}, 1, 1)
	testutil.Is(t, a.Undeploy(a.Ctx, "job"), ha.ErrNotDeployed)

	<-s.started
	testutil.OK(t, b.deployJob(deploy.Worker()))
	own := <-s.started
	b.In(own, func() { testutil.Is(t, b.Undeploy(own, "job"), nil) })
	<-own.Done()
}

func TestAHandOverKeepsTheOptionsAndRetriesAFailedStart(t *testing.T) {
	s := newSite(t)
	a, b := s.join(ha.HandOverOnClose()), s.join()
	testutil.OK(t, a.deployJob(deploy.Worker(), deploy.Pool("p", 2), deploy.Config("kept"), deploy.TaskLimit(time.Hour), deploy.Serial(), deploy.DrainWait(time.Minute),
		deploy.Supervise(actor.Restart(1, time.Hour))))
	first := <-s.started
	s.failures.Store(2)
	testutil.OK(t, a.Close(t.Context()))

	second, config := <-s.started, ""
	testutil.OK(t, second.Config(&config))
	testutil.Equal(t, fmt.Sprint(config, second.Kind(), testutil.Must(scheduler.Workers(second)).Stats().Size), "keptworker 2")
	testutil.Equal(t, (*core.Context)(second).Group().Limits.Task, time.Hour)
	testutil.Equal(t, (*core.Context)(second).Group().Limits.DrainWait, time.Minute)
	testutil.Equal(t, (*core.Context)(second).Group().Serial, true)
	testutil.Equal(t, ha.Token(second) > ha.Token(first) && ha.Token(first) > 0, true)
	testutil.OK(t, second.Post(func() { panic("boom") }))
	testutil.Equal(t, ha.Token(<-s.started), ha.Token(second)) // a restart, under the same lease

	c := s.join()
	testutil.OK(t, b.Close(t.Context()))
	testutil.Is(t, testutil.Err(c.Holder(c.Ctx, "job")), ha.ErrNotDeployed) // by default a clean close ends it
}

func TestWithoutAQuorumNothingRuns(t *testing.T) {
	s := newSite(t)
	a := s.join(ha.Quorum(2))
	s.join(ha.GroupName("other"))
	testutil.OK(t, a.deployJob())
	testutil.Equal(t, testutil.Must(a.Holder(a.Ctx, "job")), "")
	for range 2 {
		b := s.join(ha.Quorum(3)) // it counts, and never runs anything itself
		running := <-s.started
		testutil.OK(t, b.Close(t.Context()))
		testutil.Equal(t, <-s.ended, running)
	}
}

func TestBadCallsAreRefused(t *testing.T) {
	n, alone := newSite(t).join(), testutil.New(t)
	defer func() { testutil.Is(t, alone.Close(t.Context()), nil) }()
	for want, err := range map[string]error{
		"in no cluster":      testutil.Err(ha.Join(alone.Ctx)),
		"already":            testutil.Err(ha.Join(n.Ctx)),
		"at least 1s":        testutil.Err(ha.Join(n.Ctx, ha.Lease(0))),
		"quorum":             testutil.Err(ha.Join(n.Ctx, ha.Quorum(0))),
		"1 to 256":           n.Group.Deploy(n.Ctx, ""),
		`known names are ["`: n.Group.Deploy(n.Ctx, "nobody"),
		"instances":          n.deployJob(deploy.Instances(0)),
		"the limit is":       n.deployJob(deploy.Config(strings.Repeat("x", 1<<20))),
	} {
		testutil.Says(t, err, want)
	}
}

type failsToStop struct{ startFunc }

func (failsToStop) Stop(context.Context) error { return io.EOF }

func TestAnUndeployedVerticleStaysGoneEvenIfItsStopFails(t *testing.T) {
	s, starts := newSite(t), new(atomic.Int32)
	n, awaitSweep := s.join(), s.watchSweeps()
	testutil.OK(t, deploy.From(n.Ctx).Register("sore", func() actor.Verticle {
		return failsToStop{func(*vertigo.Context) error { starts.Add(1); return nil }}
	}))
	testutil.OK(t, n.Group.Deploy(n.Ctx, "sore"))
	testutil.Is(t, deploy.From(n.Ctx).List()[0].Undeploy(n.Ctx), io.EOF)
	awaitSweep()
	testutil.Is(t, testutil.Err(n.Holder(n.Ctx, "sore")), ha.ErrNotDeployed)
	testutil.Equal(t, starts.Load(), 1)
}
