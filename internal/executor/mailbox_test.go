package executor_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/internal/executor"
)

func TestEachSendersTasksRunInOrderAndOneAtATime(t *testing.T) {
	run(t, func(t *testing.T, d *driver, _ *record) {
		o := d.newOwner()
		var next [4]int // unguarded, so the race detector sees any overlap
		for sender := range next {
			go func() {
				for n := range 1000 {
					o.post(func() {
						if next[sender] == n {
							next[sender]++
						}
					})
				}
			}()
		}
		synctest.Wait()
		if next != [4]int{1000, 1000, 1000, 1000} {
			t.Errorf("each sender's tasks kept their order up to %v", next)
		}
	})
}

func TestATaskSendsToItselfBehindWhatWasSentBefore(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		o, begun, sent := d.newOwner(), make(chan bool), make(chan bool)
		o.post(func() {
			begun <- true
			<-sent
			o.post(r.task("own"))
		})
		<-begun
		o.post(r.task("outside"))
		sent <- true
		r.is(t, "outside own")
	})
}

func TestUrgentTasksGoFirst(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		sender, o := d.newOwner(), d.newOwner()
		sender.post(func() {
			o.post(r.task("a"))
			o.post(r.task("b"))
			o.urgently.Send(r.task("x"), nil)
			o.urgently.Send(r.task("y"), nil)
		})
		r.is(t, "x y a b")
	})
}

func TestMailboxesRunInSlices(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		sender, a, b := d.newOwner(), d.newOwner(), d.newOwner()
		sender.post(func() {
			for range sliceSize + 1 {
				a.post(r.task("a"))
			}
			b.post(r.task("b"))
		})
		r.is(t, "a a a a b a")
	})
}

func TestAPanicOrGoexitFailsOnlyItsOwnTask(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		o, port := d.newOwner(), new(executor.Port)
		port.Open(&o.Owner, r, 0)
		for _, body := range []string{"a", "panic", "b", "exit", "c"} {
			port.Send(body, nil)
		}
		r.is(t, "a failed-panic b failed-exit c")
		if !slices.Equal(o.panics, []any{"panic", nil}) {
			t.Errorf("the host was told of %v", o.panics)
		}
	})
}

func TestAHeldPortsTasksComeBackInOrder(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		o, port := d.newOwner(), new(executor.Port)
		port.Open(&o.Owner, r, 0)
		port.Hold()
		port.Send("a", nil)
		o.post(r.task("other"))
		port.Send("b", nil)
		r.is(t, "other")
		o.post(func() {
			port.Send("c", nil)
			port.Release(&o.Owner)
		})
		r.is(t, "other a b c")
	})
}

func TestOverlappingTasksRunAtOnce(t *testing.T) {
	run(t, func(t *testing.T, d *driver, r *record) {
		o, port, meeting := d.newOwner(), new(executor.Port), make(chan string)
		o.spare = make(chan *driver, 2)
		o.spare <- newDriver(t)
		o.spare <- newDriver(t)
		port.Open(&o.Owner, executor.Funcs{}, executor.Overlapping)
		port.Send(func() { r.add(<-meeting) }, nil)
		port.Send(func() { meeting <- "met" }, nil)
		r.is(t, "met")
		if o.forked.Count() != 0 {
			t.Errorf("%d tasks are still counted", o.forked.Count())
		}
	})
}

func TestMulticastsKeepTheirPlaceAmongOtherTasks(t *testing.T) {
	for _, parallel := range []bool{false, true} {
		run(t, func(t *testing.T, d *driver, _ *record) {
			var (
				records [6]record
				want    [6][]string
				ports   []*executor.Port
				o       *owner
			)
			for i := range records {
				lane := d
				if i != 5 { // the last two share a mailbox
					if parallel {
						lane = newDriver(t)
					}
					o = lane.newOwner()
				}
				ports = append(ports, new(executor.Port))
				ports[i].Open(&o.Owner, &records[i], 0)
			}
			all, fewer, random := executor.NewMulticast(ports), executor.NewMulticast(ports[:5]), rand.New(rand.NewPCG(1, 1))
			d.newOwner().post(func() {
				for n := range 5000 {
					body, to, from := strconv.Itoa(n), 5, 0
					switch choice := random.IntN(400); {
					case choice < 6:
						from, to = choice, choice+1
						ports[choice].Send(body, nil)
					case choice < 20:
						to = 6
						all.Send(body, nil)
					default:
						fewer.Send(body, nil)
					}
					for i := from; i < to; i++ {
						want[i] = append(want[i], body)
					}
				}
			})
			synctest.Wait()
			for i := range records {
				records[i].is(t, strings.Join(want[i], " "))
			}
		})
	}
}

// BenchmarkHop is a task that sends one to another mailbox.
func BenchmarkHop(b *testing.B) {
	d, done, left := newDriver(b), make(chan bool), b.N
	owners := [2]*owner{d.newOwner(), d.newOwner()}
	var hop func()
	hop = func() {
		left--
		if left <= 0 {
			close(done)
			return
		}
		owners[left%2].post(hop)
	}
	b.ReportAllocs()
	owners[0].post(hop)
	<-done
}

func BenchmarkSendFromOutside(b *testing.B) {
	o, done, nothing := newDriver(b).newOwner(), make(chan bool), func() {}
	for n := 0; b.Loop(); n++ {
		o.post(nothing)
		if n%1000 == 0 {
			o.post(func() { done <- true })
			<-done
		}
	}
}
