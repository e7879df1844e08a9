package failover

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/proxy"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// A child process of the test is a node if this variable holds its name, its lease and its broker's URL.
const nodeVariable = "FAILOVER_TEST_NODE"

// patience outlasts the first elections of three servers on a busy machine.
const patience = time.Minute

var discard = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	if spec := strings.Fields(os.Getenv(nodeVariable)); len(spec) == 3 {
		runNode(spec[0], testutil.Must(time.ParseDuration(spec[1])), spec[2])
		return
	}
	goleak.VerifyTestMain(m)
}

func whoIs(name string) eventbus.Address[bool, string] {
	return eventbus.NewAddress[bool, string]("who." + name)
}

// answer makes a node answer with its name, or never if asked to hold the request.
func answer(ctx *vertigo.Context, address, name string) error {
	return testutil.Err(whoIs(address).Consume(ctx, func(m eventbus.Message[bool, string]) {
		if m.Body() {
			fmt.Println("holding", name, 0)
		} else {
			m.Reply(name)
		}
	}))
}

type singleton struct{ node string }

func (s singleton) Start(ctx *vertigo.Context) error {
	fmt.Println("started", s.node, ha.Token(ctx))
	ctx.OnClose(func(context.Context) error { return testutil.Err(fmt.Println("stopped", s.node, ha.Token(ctx))) })
	if err := answer(ctx, "singleton", s.node); err != nil {
		return err
	}
	return testutil.Err(fmt.Println("serving", s.node, ha.Token(ctx))) // the other nodes have confirmed the consumer
}

// runNode runs until its input ends.
func runNode(name string, lease time.Duration, url string) {
	link := testutil.Must(cluster.Connect(url, cluster.NATS(nats.IgnoreDiscoveredServers()), cluster.JoinTimeout(patience)))
	rt := testutil.Must(vertigo.New(vertigo.WithCluster(link), vertigo.WithLogger(discard)))
	ctx := rt.Context()
	err := errors.Join(answer(ctx, name, name), deploy.From(ctx).Register("singleton", func() actor.Verticle { return singleton{name} }))
	if err = errors.Join(err, testutil.Must(ha.Join(ctx, ha.Lease(lease))).Deploy(ctx, "singleton")); err != nil {
		panic(err)
	}
	fmt.Println("ready", name, 0, link.ID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// event is a line that a node has printed. All nodes share one pipe, so events come in their true order.
type event struct {
	what, node string
	token      uint64
	id         string // in the cluster; only "ready" has it
}

type site struct {
	t       *testing.T
	brokers []*embedded.Server
	restart []func() *embedded.Server
	output  *os.File
	events  testutil.List[event]
}

func freeAddresses(n int) (addrs []string) {
	for range n {
		l := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer func() { _ = l.Close() }()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs
}

func newSite(t *testing.T) *site {
	testbroker.Require(t)
	s, addrs := &site{t: t}, freeAddresses(6)
	for i := range 3 {
		dir := t.TempDir()
		s.restart = append(s.restart, func() *embedded.Server {
			return testutil.Must(embedded.Start(dir, embedded.Logger(discard), embedded.Listen(addrs[3+i]), embedded.Cluster(addrs[i], addrs[:3]...)))
		})
		s.brokers = append(s.brokers, s.restart[i]())
		t.Cleanup(func() { testutil.Is(t, s.brokers[i].Close(), nil) })
	}
	lines, output, err := os.Pipe()
	testutil.OK(t, err)
	s.output = output
	t.Cleanup(func() { testutil.Is(t, errors.Join(output.Close(), lines.Close()), nil) })
	go func() {
		for in := bufio.NewScanner(lines); in.Scan(); {
			var e event
			_, _ = fmt.Sscan(in.Text(), &e.what, &e.node, &e.token, &e.id)
			s.events.Add(e)
		}
	}()
	return s
}

func (s *site) startNode(name, url string) *child.Process {
	env := []string{fmt.Sprint(nodeVariable, "=", name, " ", *lease, " ", url)}
	p := child.Command{Program: os.Args[0], Env: env, Stdout: s.output, Stderr: os.Stderr}.StartFor(s.t)
	s.await("ready", name)
	return p
}

func (s *site) await(what, node string) event {
	s.t.Helper()
	return s.events.Await(s.t, what+" "+node, func(e event) bool { return e.what == what && e.node == node })
}

// observer is a node in the test's own process, on the first broker.
type observer struct {
	*testutil.Runtime
	site *site
	id   string
}

func (s *site) startObserver() observer {
	link := testutil.Must(cluster.Connect(s.brokers[0].URL(), cluster.JoinTimeout(patience)))
	r := testutil.New(s.t, vertigo.WithCluster(link))
	s.t.Cleanup(func() { testutil.Is(s.t, r.Close(context.Background()), nil) })
	return observer{r, s, link.ID()}
}

// expectAnswer asks once.
func (o observer) expectAnswer(address, node string) {
	t := o.site.t
	t.Helper()
	got, err := whoIs(address).Request(o.Ctx, false)
	testutil.OK(t, err)
	testutil.Equal(t, got, node)
}

// expectRecovery asks whenever a frame from one of the nodes reaches the observer, until one of them answers.
// Once is not enough after an outage: finding a gap fails the requests under way, a lease may yet run out,
// and nothing signals that the last of these has happened.
func (o observer) expectRecovery(address string, nodes ...string) {
	t := o.site.t
	t.Helper()
	ids := map[string]bool{}
	for _, node := range nodes {
		ids[o.site.await("ready", node).id] = true
	}
	client := testutil.Must(nats.Connect(o.site.brokers[0].URL()))
	defer client.Close()
	frames := testutil.Must(client.SubscribeSync("vertigo.default.v1." + o.id + ".in"))
	for limit := testutil.Within(t, t.Context(), patience); ; {
		msg, err := frames.NextMsgWithContext(limit)
		if err != nil {
			t.Fatalf("%s was never answered by %v: %v", address, nodes, err)
		}
		var frame wirev1.Frame
		testutil.OK(t, proto.Unmarshal(msg.Data, &frame))
		if !ids[frame.GetNode()] {
			continue
		}
		if got, _ := whoIs(address).Request(o.Ctx, false, eventbus.Timeout(time.Second)); slices.Contains(nodes, got) {
			return
		}
	}
}

// startProxy returns a link to a broker that can fail.
func (s *site) startProxy(broker int) *proxy.Proxy {
	p := testutil.Must(proxy.Start(strings.TrimPrefix(s.brokers[broker].URL(), "nats://")))
	s.t.Cleanup(p.Close)
	return p
}
