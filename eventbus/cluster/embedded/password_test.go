package embedded_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAFurtherPasswordIsAcceptedFromClients(t *testing.T) {
	addrs := testutil.Must(child.FreeAddresses(2))
	for _, shape := range []embedded.Option{embedded.Listen("127.0.0.1:0"), embedded.Cluster(addrs[0], addrs...)} {
		s := start(t, t.TempDir(), shape, embedded.AcceptPassword("new"), embedded.UserPassword("shop", "old"))
		connect(t, s, nats.UserInfo("shop", "old"))
		connect(t, s, nats.UserInfo("shop", "new"))
		for _, wrong := range []nats.Option{nats.Name("none"), nats.UserInfo("shop", ""), nats.UserInfo("other", "new")} {
			testutil.Is(t, testutil.Err(nats.Connect(s.URL(), wrong)), nats.ErrAuthorization)
		}
	}
}

func TestAFurtherPasswordNeedsAFirstAndIsNotEmpty(t *testing.T) {
	_, err := embedded.Start(t.TempDir(), embedded.AcceptPassword("new"))
	testutil.Says(t, err, "needs UserPassword")
	_, err = embedded.Start(t.TempDir(), embedded.UserPassword("shop", "old"), embedded.AcceptPassword(""))
	testutil.Says(t, err, "empty")
}

func TestAServerWithAnotherPasswordIsRefused(t *testing.T) {
	addrs := testutil.Must(child.FreeAddresses(2))
	var log logLines
	testbroker.Embedded(t, t.TempDir(), embedded.Cluster(addrs[0], addrs...), embedded.UserPassword("shop", "new"),
		embedded.AcceptPassword("newer"), embedded.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	start(t, t.TempDir(), embedded.Cluster(addrs[1], addrs...), embedded.UserPassword("shop", "old"))
	log.Await(t, "a refusal", func(line string) bool { return strings.Contains(line, "authentication error") })
}

var (
	tallies = entity.NewKind[int]("tally")
	count   = entity.NewMethod[int, int](tallies, "count")
)

// member is a server, and a node that gives it the server's own password.
type member struct {
	dir, own string
	all      []string
	broker   *embedded.Server
	rt       *vertigo.Runtime
}

func (m *member) start(password, accepted string) (err error) {
	opts := []embedded.Option{quiet, embedded.Cluster(m.own, m.all...), embedded.UserPassword("shop", password)}
	if accepted != "" {
		opts = append(opts, embedded.AcceptPassword(accepted))
	}
	m.broker, err = embedded.Start(m.dir, opts...)
	if err != nil {
		return err
	}
	node, err := cluster.Connect(m.broker.URL(), cluster.UserPassword("shop", password), cluster.JoinTimeout(testutil.Patience))
	if err != nil {
		return err
	}
	m.rt, err = vertigo.New(vertigo.WithCluster(node), vertigo.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	return tallies.Host(m.rt.Context(), count.Handle(func(t *entity.Turn[int], n int) (int, error) {
		*t.State += n
		return *t.State, nil
	}))
}

func (m *member) stop(t *testing.T) {
	if m.rt != nil {
		ctx, cancel := context.WithTimeout(context.Background(), testutil.Patience)
		defer cancel()
		testutil.OK(t, m.rt.Close(ctx))
	}
	if m.broker != nil {
		testutil.OK(t, m.broker.Close())
	}
}

// countTo makes the call that brings the tally to want. It repeats one that fails, as a client would.
func (m *member) countTo(t *testing.T, want int) {
	ctx := testutil.Within(t, m.rt.Context(), 2*testutil.Patience)
	for {
		got, err := count.Request(ctx, "calls", 1, entity.ID(strconv.Itoa(want)))
		if err == nil && got == want {
			return
		}
		if err == nil || ctx.Err() != nil {
			t.Errorf("call %d gave %d and %v", want, got, err)
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func TestThreeServersChangeTheirPasswordOneAtATimeUnderCalls(t *testing.T) {
	testbroker.Require(t)
	t.Parallel()
	addrs := testutil.Must(child.FreeAddresses(3))
	var members []*member
	var started sync.WaitGroup
	for _, own := range addrs {
		m := &member{dir: t.TempDir(), own: own, all: addrs}
		members = append(members, m)
		t.Cleanup(func() { m.stop(t) })
		started.Go(func() {
			if err := m.start("old", ""); err != nil {
				t.Error(err)
			}
		})
	}
	started.Wait()

	calls := 0
	call := func(through *member) {
		calls++
		through.countTo(t, calls)
	}
	for _, round := range [][2]string{{"old", "new"}, {"new", "old"}, {"new", ""}} {
		for i, m := range members {
			if t.Failed() {
				return
			}
			other := members[(i+1)%len(members)]
			ctx, restarted := context.WithCancel(t.Context())
			var calling sync.WaitGroup
			calling.Go(func() {
				for ctx.Err() == nil && !t.Failed() {
					call(other)
				}
			})
			t.Cleanup(calling.Wait)
			m.stop(t)
			testutil.OK(t, m.start(round[0], round[1]))
			restarted()
			calling.Wait()
			call(m) // which proves that the others have let its server in
		}
	}
	for _, m := range members {
		testutil.Is(t, testutil.Err(nats.Connect(m.broker.URL(), nats.UserInfo("shop", "old"))), nats.ErrAuthorization)
	}
}
