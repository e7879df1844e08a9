package entity_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// journal is the state of most tests' entities: the bodies of the turns that stand, in order.
type journal struct{ Lines []string }

type (
	journalTurn = entity.Turn[journal]
	// script is what a test's turns of act do, after they have added their line.
	script = func(turn *journalTurn, line string) error
)

var errRefusal = errors.New("the handler refuses")

// journals is a kind and its methods. Both add and act add a line, and reply with the number of lines.
type journals struct {
	kind     entity.Kind[journal]
	add, act entity.Method[journal, string, int]
	read     entity.Method[journal, struct{}, string]
}

func journalsOf(kind entity.Kind[journal]) journals {
	return journals{kind, entity.NewMethod[string, int](kind, "add"), entity.NewMethod[string, int](kind, "act"),
		entity.NewMethod[struct{}, string](kind, "read")}
}

var (
	durableJournals  = journalsOf(entity.NewKind[journal]("journal"))
	volatileJournals = journalsOf(entity.NewVolatileKind[journal]("jotter"))
)

func addLine(turn *journalTurn, line string) (int, error) {
	turn.State.Lines = append(turn.State.Lines, line)
	return len(turn.State.Lines), nil
}

// host returns a start function. With no script, the host lacks act.
func (j journals) host(then script, opts ...entity.Option) func(*vertigo.Context) error {
	opts = append(slices.Clone(opts), j.add.Handle(addLine),
		j.read.View(func(turn *journalTurn, _ struct{}) (string, error) { return strings.Join(turn.State.Lines, " "), nil }))
	if then != nil {
		opts = append(opts, j.act.Handle(func(turn *journalTurn, line string) (int, error) {
			return testutil.Must(addLine(turn, line)), then(turn, line)
		}))
	}
	return func(ctx *vertigo.Context) error { return j.kind.Host(ctx, opts...) }
}

// sleeper is a script whose line is how long to wait.
func sleeper(turn *journalTurn, line string) error {
	return vertigo.Sleep(turn, testutil.Must(time.ParseDuration(line)))
}

// fixture is a runtime in virtual time, with a store.
type fixture struct {
	*testutil.Runtime
	journals
	t    *testing.T
	disk *faultyStore
}

func runOn(t *testing.T, disk *faultyStore, j journals, test func(*testing.T, *fixture), opts ...vertigo.Option) {
	t.Helper()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		test(t, &fixture{r, j, t, disk})
	}, append(opts, vertigo.WithStore(storage.AsStore(disk)), vertigo.WithoutWatchdog(), vertigo.WithoutTaskChecks())...)
}

func runDurable(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	runOn(t, newFaultyStore(), durableJournals, test)
}

func runVolatile(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	runOn(t, newFaultyStore(), volatileJournals, test)
}

func runBoth(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	t.Run("durable", func(t *testing.T) { runDurable(t, test) })
	t.Run("volatile", func(t *testing.T) { runVolatile(t, test) })
}

func (f *fixture) serve(then script, opts ...entity.Option) *deploy.Deployment {
	f.t.Helper()
	return f.Deploy(f.host(then, opts...))
}

// do has a turn of act succeed.
func (f *fixture) do(key, line string, opts ...eventbus.SendOption) int {
	f.t.Helper()
	n, err := f.act.Request(f.Ctx, key, line, opts...)
	testutil.OK(f.t, err)
	return n
}

// try returns the error of a turn of act.
func (f *fixture) try(key, line string, opts ...eventbus.SendOption) error {
	return testutil.Err(f.act.Request(f.Ctx, key, line, opts...))
}

// begin requests a turn of act, and lets it get as far as it can.
func (f *fixture) begin(key, line string, opts ...eventbus.SendOption) *future.Future[int] {
	defer synctest.Wait()
	return f.act.RequestAsync(f.Ctx, key, line, opts...)
}

func (f *fixture) outcome(of *future.Future[int]) error {
	return testutil.Err(of.Await(context.Background()))
}

// expect checks an entity's lines, once all is quiet.
func (f *fixture) expect(key, lines string) {
	f.t.Helper()
	synctest.Wait()
	got, err := f.read.Request(f.Ctx, key, struct{}{})
	if err != nil || got != lines {
		f.t.Errorf("%.40q has %.200q and error %v, want %.200q", key, got, err, lines)
	}
}

func (f *fixture) undeploy(d *deploy.Deployment) {
	f.t.Helper()
	testutil.OK(f.t, d.Undeploy(context.Background()))
}

type startFunc func(*vertigo.Context) error

func (s startFunc) Start(ctx *vertigo.Context) error { return s(ctx) }

func (f *fixture) replace(d *deploy.Deployment, start startFunc, opts ...deploy.Option) error {
	return deploy.Replace(f.Ctx, d, func() startFunc { return start }, opts...)
}

func collectAll[V any](t *testing.T, seq iter.Seq2[V, error]) (all []V) {
	t.Helper()
	synctest.Wait()
	for v, err := range seq {
		testutil.OK(t, err)
		all = append(all, v)
	}
	return all
}

func (f *fixture) keys() []string {
	f.t.Helper()
	return slices.Sorted(slices.Values(collectAll(f.t, f.kind.Keys(f.Ctx))))
}

func (f *fixture) stuck() []entity.Delivery { return collectAll(f.t, f.kind.Stuck(f.Ctx)) }

func (f *fixture) onlyStuck() entity.Delivery {
	f.t.Helper()
	all := f.stuck()
	if len(all) != 1 {
		f.t.Fatalf("these are stuck, want one: %v", all)
	}
	return all[0]
}

// failsWith checks the cause of a call's error, and whether a handler may have seen the call.
func failsWith(t *testing.T, err, cause error, delivered bool) {
	t.Helper()
	if failed, ok := errors.AsType[*eventbus.Error](err); !ok || !errors.Is(err, cause) || failed.Delivered != delivered {
		t.Errorf("got error %v (%#v), want an *eventbus.Error of %v with Delivered %v", err, err, cause, delivered)
	}
}

// numbered returns the lines of a journal that was given 0, 1 and so on.
func numbered(n int) string { return strings.Trim(fmt.Sprint(testutil.Count(n)), "[]") }

func fromNow(d time.Duration) time.Time { return time.Now().Add(d) }
