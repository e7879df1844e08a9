package browser

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

type purse struct {
	Owner   string `json:"owner"`
	Account uint64 `json:"account"`
	Paid    int    `json:"paid"`
}

var (
	purses    = entity.NewKind[purse]("purse")
	openPurse = entity.NewMethod[string, struct{}](purses, "open")
	payOut    = entity.NewMethod[string, struct{}](purses, "pay")
	courier   = workflow.New[string, string]("courier")
)

// troubledShop has each payment and each run park at its first try, and succeed at the next.
type troubledShop struct {
	ready chan<- *vertigo.Context
	tried map[string]bool
}

func (s *troubledShop) isFirstTry(of string) bool {
	isFirst := !s.tried[of]
	s.tried[of] = true
	return isFirst
}

func (s *troubledShop) Start(ctx *vertigo.Context) error {
	s.ready <- ctx
	return errors.Join(
		purses.Host(ctx,
			openPurse.Handle(func(t *entity.Turn[purse], owner string) (struct{}, error) {
				t.State.Owner, t.State.Account = owner, 1<<63+1
				return struct{}{}, payOut.Remind(t, "rent", time.Now().Add(time.Hour), "to the landlord")
			}),
			payOut.Handle(func(t *entity.Turn[purse], body string) (struct{}, error) {
				if s.isFirstTry(body) {
					return struct{}{}, &eventbus.Failure{Code: 402, Message: "no funds for " + body}
				}
				t.State.Paid++
				return struct{}{}, nil
			})),
		courier.Host(ctx, func(r *workflow.Run, address string) (string, error) {
			_, _ = workflow.Step(r, "pack", func(context.Context, string) (string, error) { return address, nil })
			if s.isFirstTry(r.Key) {
				panic("there is no van")
			}
			if r.Key == "slow" {
				return "", r.Sleep("wait", time.Hour)
			}
			return "delivered", nil
		}))
}

type outputLines struct{ testutil.List[string] }

func (l *outputLines) Write(line []byte) (int, error) {
	l.Add(string(line))
	return len(line), nil
}

func (l *outputLines) after(t *testing.T, words string) string {
	_, rest, _ := strings.Cut(l.Await(t, words, func(line string) bool { return strings.Contains(line, words) }), words)
	return strings.TrimSpace(rest)
}

// TestTheAdminPageMendsEntitiesAndRuns goes through the launcher, so that the browser has to give the token.
func TestTheAdminPageMendsEntitiesAndRuns(t *testing.T) {
	needBrowser(t)
	t.Setenv("VERTIGO_ADMIN_TOKEN", "sesame")
	ready, exited := make(chan *vertigo.Context, 1), make(chan int, 1)
	verticles := launcher.Verticles{"shop": func() vertigo.Verticle { return &troubledShop{ready, map[string]bool{}} }}
	running, drain := context.WithCancel(t.Context())
	var output outputLines
	go func() {
		exited <- launcher.Run(running, strings.Fields("run shop -admin :0 -inspect :0"), verticles, launcher.Output(io.Discard, &output),
			launcher.RuntimeOptions(vertigo.WithStore(store.Memory()), vertigo.WithLogger(slog.New(slog.DiscardHandler))))
	}()
	defer func() {
		drain()
		testutil.Equal(t, testutil.Receive(t, exited), launcher.ExitClean)
	}()
	output.after(t, "is running")
	ctx := testutil.Receive(t, ready)

	testutil.Must(openPurse.Request(ctx, "..", markup))
	for _, body := range []string{markup, "the milk"} {
		testutil.OK(t, payOut.Send(ctx, "..", body))
	}
	testutil.OK(t, payOut.Send(ctx, markup, "the paper"))
	for i := range 22 {
		testutil.OK(t, payOut.Send(ctx, strings.Repeat("0123456789abcdef", 4)+"/\xff", fmt.Sprint("bill ", i)))
	}
	for _, key := range []string{"parcel/1", "slow"} {
		testutil.OK(t, courier.Start(ctx, key, "12 Rua Augusta"))
	}
	runScript(t, "admin.mjs", output.after(t, "the admin API is at"), output.after(t, "the live page is at"))

	state, _, err := purses.Get(ctx, "..")
	testutil.OK(t, err)
	testutil.Equal(t, state.Paid, 1) // one was retried, and one dropped
	testutil.Is(t, testutil.Err(courier.Await(ctx, "slow")), workflow.ErrCancelled)
}
