package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/internal/executor"
)

const turn = 4

// driver starts a goroutine for its lane each time that the lane wakes.
type driver struct {
	fibers  executor.Fibers
	lane    *executor.Lane
	driving sync.WaitGroup
}

func newDriver(t testing.TB) *driver {
	d := &driver{fibers: executor.Fibers{Shared: true}}
	d.lane = executor.NewLane(d, executor.LaneConfig{Turn: turn, Spare: 8192})
	t.Cleanup(func() {
		d.driving.Wait()
		d.fibers.Close()
	})
	return d
}

func (d *driver) KeepRunning(idle bool) bool { return !idle }

func (d *driver) Wake(lane *executor.Lane) {
	d.driving.Go(func() {
		defer func() {
			if !lane.Sleep() {
				d.Wake(lane)
			}
		}()
		lane.Drive(&d.fibers)
	})
}

// owner is an owner with a mailbox of its own, and the least host that will do.
type owner struct {
	executor.Owner
	driver          *driver
	cancel          context.CancelFunc
	tasks, urgently executor.Port
	panics          []any
	forked          executor.Latch
}

func (d *driver) newOwner() *owner {
	o := &owner{driver: d}
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel = cancel
	o.Init(ctx, o, d.lane, new(executor.Mailbox))
	o.tasks.Open(&o.Owner, executor.Funcs{}, 0)
	o.urgently.Open(&o.Owner, executor.Funcs{}, executor.Urgent)
	return o
}

func (o *owner) post(fn func()) { o.tasks.Send(fn, nil) }

func (o *owner) Panicked(value any, _ bool, settle func(error)) {
	o.panics = append(o.panics, value)
	settle(errPanicked)
}

var errPanicked = errors.New("it panicked")

func (o *owner) Fork() (*executor.Lane, *executor.Latch) {
	o.forked.Add(1)
	return executor.NewLane(o.driver, executor.LaneConfig{Turn: turn}), &o.forked
}

func (o *owner) EndPending() {}

func (o *owner) AfterDone(ctx context.Context, fn func()) func() bool {
	return context.AfterFunc(ctx, fn)
}

// record notes what its tasks are given, and panics at "panic".
type record struct {
	mu     sync.Mutex
	events []string
}

func (r *record) add(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

func (r *record) task(event string) func() { return func() { r.add(event) } }

func (r *record) Run(body, _ any) {
	switch body {
	case "panic":
		panic(body)
	case "exit":
		runtime.Goexit()
	}
	r.add(fmt.Sprint(body))
}

func (r *record) Failed(body, _ any, _ error) { r.add(fmt.Sprint("failed-", body)) }

// is lets everything run that can, and then checks the events so far.
func (r *record) is(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.events, " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func run(t *testing.T, test func(*testing.T, *driver, *record)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newDriver(t), new(record)) })
}
