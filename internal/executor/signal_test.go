package executor_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/vertigo/vertigo/internal/executor"
)

func TestAWaitSuspendsOnlyItsTaskAndItsWakeUpGoesFirst(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		o, signal := d.newOwner(), new(executor.Signal)
		o.post(func() { r.add(fmt.Sprint("woken:", signal.Wait(t.Context()))) })
		o.post(r.task("meanwhile"))
		r.is(t, "meanwhile")
		if tasks, _ := o.Suspended(); tasks != 1 {
			t.Errorf("%d tasks are suspended", tasks)
		}
		o.post(func() {
			o.post(r.task("later"))
			signal.Fire()
			signal.Fire()
		})
		r.is(t, "meanwhile woken:<nil> later")
	})
}

func TestAWaitEndsWithItsContextOrItsOwners(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		o := d.newOwner()
		wait := func(name string, ctx context.Context) {
			if new(executor.Signal).Wait(ctx) != nil {
				r.add(name)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		outlasting, end := context.WithCancel(t.Context())
		o.post(func() { wait("given", ctx) })
		o.post(func() { wait("owned", o.Context()) })
		o.post(func() {
			executor.Current().SetWaitContext(outlasting)
			wait("outlasting", t.Context())
		})
		r.is(t, "")
		cancel()
		r.is(t, "given")
		o.cancel()
		o.post(o.Interrupt)
		r.is(t, "given owned")
		end()
		r.is(t, "given owned outlasting")
	})
}

func TestAWaiterIsWokenOnceWhenFireRacesWithCancellation(t *testing.T) {
	run(t, func(t *testing.T, d *driver, _ *record) {
		o, woken := d.newOwner(), make(chan bool)
		for n := range 1000 {
			signal := new(executor.Signal)
			ctx, cancel := context.WithCancel(t.Context())
			wait := func() { woken <- signal.Wait(ctx) != nil || signal.Fired() }
			if n%2 == 0 {
				o.post(wait)
			} else {
				go wait()
			}
			go cancel()
			go signal.Fire()
			if !<-woken {
				t.Fatal("a wait ended for no reason")
			}
		}
	})
}

func TestALoopThatSpendsItsBudgetLetsOthersRun(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		busy, other, ran := d.newOwner(), d.newOwner(), false
		busy.post(func() {
			other.post(func() { ran = true })
			for range 100 {
				executor.ConsumeBudget()
			}
			r.add(strconv.FormatBool(ran))
		})
		r.is(t, "true")
	})
}

func TestAWaitListWakesByKey(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		var (
			mu   sync.Mutex
			list executor.WaitList[int]
		)
		locked := func(fn func()) {
			mu.Lock()
			defer mu.Unlock()
			fn()
		}
		o := d.newOwner()
		for key := range 5 {
			o.post(func() {
				locked(func() {
					if list.Wait(t.Context(), &mu, key) == nil {
						r.add(strconv.Itoa(key))
					}
				})
			})
		}
		even := func(key int) bool { return key%2 == 0 }
		r.is(t, "")
		locked(func() { list.WakeWhile(even) })
		r.is(t, "0")
		locked(func() { list.WakeIf(even) })
		r.is(t, "0 2 4")
		locked(list.WakeAll)
		r.is(t, "0 2 4 1 3")
		if !list.Empty() {
			t.Error("a waiter is left")
		}
	})
}

func TestALatchOpensAtZero(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		var latch executor.Latch
		latch.Add(2)
		wait := func() { r.add(fmt.Sprint(latch.Wait(t.Context()))) }
		d.newOwner().post(wait)
		go wait()
		latch.Done()
		r.is(t, "")
		latch.Done()
		r.is(t, "<nil> <nil>")
	})
}

// BenchmarkSuspendAndWake is a task that waits for another on its lane.
func BenchmarkSuspendAndWake(b *testing.B) {
	d, done := newDriver(b), make(chan bool)
	waiter, waker := d.newOwner(), d.newOwner()
	var signal executor.Signal
	fire := signal.Fire
	waiter.post(func() {
		defer close(done)
		for range b.N {
			signal = executor.Signal{}
			waker.post(fire)
			signal.WaitRegardless()
		}
	})
	<-done
}
