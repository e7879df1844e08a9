package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/scheduler"
	"github.com/vertigo/vertigo/store/disk"
)

const readers = 3

// round is one runtime's life. Its fields do not change once the traffic has begun.
type round struct {
	*accounting
	ctx                                *vertigo.Context
	closing                            context.Context // ends just before Close is called
	addr                               string
	feedAddr                           string
	client                             *http.Client
	workers                            []*deploy.Deployment
	fronts, readers, serials, cashiers *deploy.Deployment
	blockers                           *deploy.Deployment

	obstacles obstacles
	traffic   sync.WaitGroup
	open      sync.RWMutex // held for reading by a publish, which the close waits for
}

func runRound(b *accounting, placement scheduler.Placement, seed uint64, lifetime time.Duration) error {
	kept, err := disk.Open(b.stored.dir)
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithPlacement(placement), vertigo.WithStore(kept),
		vertigo.WithPanicHandler(b.notePanic), vertigo.WithLogger(slog.New(logReader{counts: b})))
	if err != nil {
		return errors.Join(err, kept.Close())
	}
	quiet := planLull(seed, lifetime)
	closing, beginClose := context.WithTimeout(context.Background(), lifetime+quiet.length)
	defer beginClose()
	r := &round{accounting: b, ctx: rt.Context(), closing: closing, client: &http.Client{Transport: &http.Transport{}}}
	r.obstacles.gate = make(chan struct{}, gateWidth)
	defer r.client.CloseIdleConnections()
	if err := r.deploy(seed); err != nil {
		return errors.Join(err, rt.Close(context.Background()))
	}

	closed := make(chan struct{})
	for id, act := range []func(*rand.Rand, *ticket){
		r.send, r.send, r.send, r.publish, r.publish, r.browse, r.meddle, r.meddle,
		r.overload, r.dawdle, r.uploadHalf, r.neverRead, r.takeTurn, r.takeTurn, r.save, r.save, r.interrupt, r.abandon,
		r.payAs(0), r.payAs(1), r.orderChores, r.visit, r.askOverBridge, r.watchClock, r.blockInBurst,
	} {
		r.traffic.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(id)))
			for number := 1; ; number++ {
				quiet.wait()
				select {
				case <-closed:
					return
				default:
					act(random, &ticket{sender: id, number: number, panics: random.IntN(2000) == 0, waits: random.IntN(10) == 0})
				}
				if closing.Err() != nil {
					time.Sleep(time.Millisecond) // or refusals would be most of the messages
				}
			}
		})
	}
	<-closing.Done()
	r.open.Lock()
	r.open.Unlock() //nolint:staticcheck // it only waits
	err = rt.Close(context.Background())
	close(closed)
	r.traffic.Wait()
	return errors.Join(err, r.checkNothingIsHeld())
}

// rest sleeps, but not once the close has begun.
func (r *round) rest(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.closing.Done():
	}
}

func (r *round) newWorker() *worker { return &worker{counts: r.accounting} }

func (r *round) newReader() reader { return reader{r.accounting} }

func (r *round) newCashier() cashier { return cashier{r.accounting} }

func (r *round) deploy(seed uint64) error {
	eventbus.From(r.ctx).OnDeadLetter(r.noteDeadLetter)
	for _, placement := range []deploy.Option{deploy.Instances(3), deploy.Worker(), deploy.MultiThreadedWorker(), deploy.LoopGroup("soak")} {
		d, err := deploy.Verticle(r.ctx, r.newWorker, placement, deploy.Supervise(actor.Restart(1000, 50*time.Millisecond)))
		if err != nil {
			return err
		}
		r.workers = append(r.workers, d)
	}
	var errs []error
	check := func(d *deploy.Deployment, err error) *deploy.Deployment {
		errs = append(errs, err)
		return d
	}
	addr := make(chan string, 1)
	check(deploy.Func(r.ctx, startDelay))
	check(deploy.Func(r.ctx, r.startFeed))
	check(deploy.Verticle(r.ctx, func() bottleneck { return bottleneck{r.accounting} }))
	check(deploy.Func(r.ctx, r.startLookUps))
	r.cashiers = check(deploy.Verticle(r.ctx, r.newCashier, deploy.Instances(2), deploy.Supervise(actor.Restart(1000, 50*time.Millisecond))))
	check(deploy.Func(r.ctx, r.startRelay))
	r.blockers = check(r.deployBlockers())
	r.serials = check(deploy.Verticle(r.ctx, r.newSerial, deploy.Serial()))
	r.readers = check(deploy.Verticle(r.ctx, r.newReader, deploy.Instances(readers)))
	r.fronts = check(deploy.Verticle(r.ctx, func() front { return front{r.accounting, addr} }, deploy.Instances(2)))
	_, _, err := r.deployStoppable(seed) // these are left for the close to interrupt
	if err = errors.Join(append(errs, err)...); err == nil {
		r.addr = <-addr
	}
	return err
}

// request accounts for the ticket, whatever the outcome.
func (r *round) request(to eventbus.Address[*ticket, *ticket], t *ticket, opts ...eventbus.SendOption) error {
	reply, err := to.Request(r.ctx, r.issue(t, 1), opts...)
	r.noteError(t, err)
	if err == nil && reply != t {
		r.fault(errors.New("a request got the reply to another"))
	}
	return err
}

// expectAnswer is for an address that always has a consumer, through any undeploys and replacements.
func (r *round) expectAnswer(to eventbus.Address[*ticket, *ticket], t *ticket) {
	r.fault(unlessClosing(r.closing, r.request(to, t)))
}

func (r *round) send(random *rand.Rand, t *ticket) {
	var err error
	reply := r.issue(t, 1) // which stands for the reply where a call has none
	switch random.IntN(5) {
	case 0:
		err = work.Send(r.ctx, t)
	case 1:
		err = work.SendWait(r.ctx, t)
	case 2:
		reply, err = work.RequestAsync(r.ctx, t).Await(context.Background())
	case 3:
		t.hasty = true
		reply, err = work.Request(r.ctx, t, eventbus.Timeout(time.Duration(1+random.IntN(200))*time.Microsecond))
	default:
		reply, err = work.Request(r.ctx, t)
	}
	r.noteError(t, err)
	if err == nil && reply != t {
		r.fault(errors.New("a request got the reply to another"))
	}
	if errors.Is(err, eventbus.ErrNoHandlers) {
		r.fault(unlessClosing(r.closing, err))
	}
}

// publish is done only before the close, during which a topic may rightly have fewer readers.
func (r *round) publish(_ *rand.Rand, t *ticket) {
	r.open.RLock()
	defer r.open.RUnlock()
	if r.closing.Err() != nil {
		return
	}
	if err := news.Publish(r.ctx, r.issue(t, readers)); errors.Is(err, eventbus.ErrFull) {
		time.Sleep(time.Millisecond)
	} else {
		r.fault(err)
	}
}

// browse expects an answer to every request, through any number of replacements.
func (r *round) browse(_ *rand.Rand, t *ticket) {
	response, err := r.client.Get(fmt.Sprintf("http://%s/work?%d", r.addr, t.number))
	if err == nil {
		var body []byte
		body, err = io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err == nil && string(body) != fmt.Sprint(t.number) {
			err = fmt.Errorf("request %d was answered with %s, %q", t.number, response.Status, body)
		}
	}
	r.fault(unlessClosing(r.closing, err))
	if err == nil {
		r.events[httpAnswered].Add(1)
	}
}

// meddle changes what is deployed.
func (r *round) meddle(random *rand.Rand, _ *ticket) {
	time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	var err error
	switch random.IntN(7) {
	case 0:
		err = deploy.Replace(r.ctx, r.workers[random.IntN(len(r.workers))], r.newWorker)
		r.events[replaced].Add(1)
	case 1:
		err = deploy.Replace(r.ctx, r.fronts, func() front { return front{counts: r.accounting} })
		r.events[replaced].Add(1)
	case 2:
		var d *deploy.Deployment
		if d, err = deploy.Verticle(r.ctx, r.newWorker, deploy.Supervise(actor.Stop())); err == nil {
			time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
			if err = d.Undeploy(r.ctx); errors.Is(err, deploy.ErrUndeployed) { // a panic has stopped it
				err = nil
			}
		}
	case 3:
		err = deploy.Replace(r.ctx, r.readers, r.newReader)
		r.events[readersReplaced].Add(1)
	case 4:
		err = deploy.Replace(r.ctx, r.serials, r.newSerial)
		r.events[replaced].Add(1)
	case 5:
		err = deploy.Replace(r.ctx, r.cashiers, r.newCashier)
		r.events[replaced].Add(1)
	default:
		_, err = inspect.Take(r.ctx)
	}
	r.fault(unlessClosing(r.closing, err))
}

func (r *round) checkNothingIsHeld() error {
	s, err := inspect.Take(r.ctx)
	if err != nil {
		return err
	}
	for _, a := range s.Addresses {
		if a.Backlog != 0 || a.Consumers != 0 || a.Handled > a.Sent {
			return fmt.Errorf("after the close, the snapshot has %+v", a)
		}
	}
	return nil
}
