package main

import (
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/scheduler"
)

// stock runs the workloads on protoactor with its default mailbox and dispatcher.
type stock struct {
	system   *actor.ActorSystem
	standing []scheduler.CancelFunc
}

type kickOff struct{}

func newStock() (contender, error) {
	quiet := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	return &stock{system: actor.NewActorSystem(actor.WithLoggerFactory(quiet))}, nil
}

func (s *stock) close() error {
	for _, cancel := range s.standing {
		cancel()
	}
	s.system.Shutdown()
	return nil
}

// spawnActor starts an actor that takes balls, and perhaps the message that sets a workload going.
func (s *stock) spawnActor(onBall func(actor.Context, *ball), onKickOff func(actor.Context)) *actor.PID {
	return s.system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch message := ctx.Message().(type) {
		case *ball:
			onBall(ctx, message)
		case kickOff:
			onKickOff(ctx)
		}
	}))
}

func (s *stock) pingpong(t *trial) {
	var ping *actor.PID
	pong := s.spawnActor(func(ctx actor.Context, b *ball) { ctx.Send(ping, b) }, nil)
	ping = s.spawnActor(func(ctx actor.Context, b *ball) {
		b.hops++
		if b.hops >= t.n {
			t.report(b.hops)
			return
		}
		ctx.Send(pong, b)
	}, nil)
	t.begin(1)
	s.system.Root.Send(pong, &ball{})
}

func (s *stock) source(t *trial, count int) {
	var source *actor.PID
	sinks, expected := make([]*actor.PID, count), t.n/count
	for i := range sinks {
		seen := 0
		sinks[i] = s.spawnActor(func(ctx actor.Context, b *ball) {
			seen++
			if seen >= expected {
				t.report(seen)
			} else if seen%window == 0 {
				ctx.Send(source, b)
			}
		}, nil)
	}
	b, acks := &ball{}, 0
	w := windows{expected / window, window, func() {
		for _, sink := range sinks {
			s.system.Root.Send(sink, b)
		}
	}}
	source = s.spawnActor(func(actor.Context, *ball) {
		acks++
		if acks%count == 0 {
			w.next()
		}
	}, func(actor.Context) { w.next(); w.next() })
	t.begin(count)
	s.system.Root.Send(source, kickOff{})
}

func (s *stock) stream(t *trial) { s.source(t, 1) }
func (s *stock) fanout(t *trial) { s.source(t, subscribers) }

func (s *stock) ring(t *trial) {
	ring, hops := make([]*actor.PID, ringActors), t.n/ringTokens
	for i := range ring {
		next := &ring[(i+1)%ringActors]
		ring[i] = s.spawnActor(func(ctx actor.Context, b *ball) {
			b.hops++
			if b.hops >= hops {
				t.report(b.hops)
				return
			}
			ctx.Send(*next, b)
		}, nil)
	}
	t.begin(ringTokens)
	for i := range ringTokens {
		s.system.Root.Send(ring[i*ringActors/ringTokens], &ball{})
	}
}

func (s *stock) spawnEcho() *actor.PID {
	return s.spawnActor(func(ctx actor.Context, b *ball) {
		b.hops++
		ctx.Respond(b)
	}, nil)
}

func requestAllFutures(ctx actor.SenderContext, echo *actor.PID, t *trial) {
	b := &ball{}
	for range t.n {
		reply, err := ctx.RequestFuture(echo, b, patience).Result()
		if err != nil {
			t.check(err)
			return
		}
		b = reply.(*ball)
	}
	t.report(b.hops)
}

func (s *stock) request(t *trial) {
	echo := s.spawnEcho()
	requester := s.spawnActor(nil, func(ctx actor.Context) { requestAllFutures(ctx, echo, t) })
	t.begin(1)
	s.system.Root.Send(requester, kickOff{})
}

func (s *stock) ask(t *trial) {
	echo := s.spawnEcho()
	t.begin(1)
	requestAllFutures(s.system.Root, echo, t)
}

func (s *stock) spawn(t *trial) {
	t.begin(t.n)
	pids := make([]*actor.PID, t.n)
	props := actor.PropsFromFunc(func(ctx actor.Context) {
		if _, ok := ctx.Message().(*ball); ok {
			t.report(1)
		}
	})
	for i := range pids {
		pids[i] = s.system.Root.Spawn(props)
	}
	b := &ball{}
	for _, pid := range pids {
		s.system.Root.Send(pid, b)
	}
}

// blocking does what protoactor's users do, who have no pool: a goroutine for each call, which sends the result back.
func (s *stock) blocking(t *trial) {
	var caller *actor.PID
	call := func(b *ball) {
		go func() {
			b.hops++
			s.system.Root.Send(caller, b)
		}()
	}
	caller = s.spawnActor(func(_ actor.Context, b *ball) {
		if b.hops >= t.n {
			t.report(b.hops)
			return
		}
		call(b)
	}, func(actor.Context) { call(&ball{}) })
	t.begin(1)
	s.system.Root.Send(caller, kickOff{})
}

func (s *stock) fanin(t *trial) {
	pids, counted := make([]*actor.PID, senders), faninCounts{trial: t}
	sink := s.spawnActor(func(ctx actor.Context, b *ball) {
		if counted.add(b) {
			ctx.Send(pids[b.hops], b)
		}
	}, nil)
	for i := range pids {
		b := &ball{hops: i}
		w := windows{t.n / senders / faninWindow, faninWindow, func() { s.system.Root.Send(sink, b) }}
		pids[i] = s.spawnActor(func(actor.Context, *ball) { w.next() }, func(actor.Context) { w.next(); w.next() })
	}
	t.begin(1)
	for _, pid := range pids {
		s.system.Root.Send(pid, kickOff{})
	}
}

func (s *stock) timers(t *trial) {
	var owner *actor.PID
	clock, b := scheduler.NewTimerScheduler(s.system.Root), &ball{}
	r := rearming{trial: t, arm: func() { clock.SendOnce(timerDelay, owner, b) }}
	owner = s.spawnActor(func(actor.Context, *ball) { r.fire() }, func(actor.Context) { r.start() })
	for range min(liveTimers, t.n) {
		s.standing = append(s.standing, clock.SendOnce(time.Hour, owner, b))
	}
	t.begin(1)
	s.system.Root.Send(owner, kickOff{})
}

func (s *stock) probe(_ *trial, seen func(*ball)) func(*ball) {
	pid := s.spawnActor(func(_ actor.Context, b *ball) { seen(b) }, nil)
	return func(b *ball) { s.system.Root.Send(pid, b) }
}

func (s *stock) pipeline(t *trial) {
	var stages [pipelineStages]*actor.PID
	for i := range stages {
		stages[i] = s.spawnActor(func(ctx actor.Context, b *ball) {
			if lap(t, i, b) {
				ctx.Send(stages[(i+1)%pipelineStages], b)
			}
		}, nil)
	}
	t.begin(pipelineTokens)
	for range pipelineTokens {
		s.system.Root.Send(stages[0], &ball{})
	}
}

func (s *stock) skew(t *trial) {
	var sends [skewActors]func(*ball)
	for i := range sends {
		sends[i] = s.probe(t, skewed(t, i))
	}
	startSkew(t, func(i int, b *ball) { sends[i](b) })
}
