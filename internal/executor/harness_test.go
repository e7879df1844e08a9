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

const sliceSize = 4

// driver is one lane, with a goroutine for as long as it has work.
type driver struct {
	lane    executor.Lane
	fibers  executor.Fibers
	driving sync.WaitGroup

	mu    sync.Mutex
	ready executor.MailboxList
	awake bool
}

func newDriver(t testing.TB) *driver {
	d := new(driver)
	d.lane.Init(d, executor.LaneConfig{SliceSize: sliceSize, Labels: context.Background()})
	t.Cleanup(func() {
		d.driving.Wait()
		d.fibers.Close()
	})
	return d
}

func (d *driver) Home() *executor.Lane { return &d.lane }

func (d *driver) Ready(box *executor.Mailbox, _ *executor.Lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ready.Push(box)
	if !d.awake {
		d.awake = true
		d.driving.Go(d.drive)
	}
}

func (d *driver) drive() {
	for awake := true; awake; {
		d.lane.Drive(&d.fibers)
		d.mu.Lock()
		awake = d.ready.Len() > 0
		d.awake = awake
		d.mu.Unlock()
	}
}

func (d *driver) Next(unfinished *executor.Mailbox) *executor.Mailbox {
	d.mu.Lock()
	defer d.mu.Unlock()
	if unfinished != nil {
		d.ready.Push(unfinished)
	}
	return d.ready.Pop()
}

// owner is an owner with a mailbox of its own, and the least host that will do.
type owner struct {
	executor.Owner
	spare           chan *driver // for Fork
	cancel          context.CancelFunc
	tasks, urgently executor.Port
	panics          []any
	forked          executor.Latch
}

func (d *driver) newOwner() *owner {
	o := new(owner)
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel = cancel
	o.Init(ctx, o, executor.NewMailbox(d))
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

func (o *owner) Fork(executor.Traits) (*executor.Mailbox, *executor.Latch) {
	o.forked.Add(1)
	return executor.NewMailbox(<-o.spare), &o.forked
}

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

func (o *owner) Suspending(*executor.Fiber) {}
