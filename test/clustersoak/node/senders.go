package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

// paces has the largest burst of each kind, and the rest after one. Slow's is more than its consumer can take.
var paces = map[control.Kind]struct {
	burst int
	rest  time.Duration
}{
	control.Fast:    {20, 20 * time.Millisecond},
	control.Slow:    {200, 200 * time.Millisecond},
	control.Large:   {2, 400 * time.Millisecond},
	control.Request: {2, 20 * time.Millisecond},
	control.Shared:  {10, 20 * time.Millisecond},
	control.News:    {6, 20 * time.Millisecond},
	control.Grouped: {6, 20 * time.Millisecond},
}

const (
	largestBody = 900_000
	largeReply  = 380_000
)

// sender makes one stream. The goroutine of the current stretch owns it.
type sender struct {
	node   *node
	last   control.ID
	random *rand.Rand
}

func (n *node) makeSenders() {
	for kind := control.Fast; kind <= lastKind; kind++ {
		for to := range control.Anyone + 1 {
			if to != n.process.Slot() && (to == control.Anyone) == (kind >= control.Shared) {
				stream := control.Stream{From: n.process, Kind: kind, To: to}
				random := rand.New(rand.NewPCG(n.seed, uint64(n.process)<<16|uint64(len(n.senders))))
				n.senders = append(n.senders, &sender{n, control.ID{Stream: stream}, random})
			}
		}
	}
}

func (n *node) run(stretch uint32) {
	log.Print("stretch ", stretch)
	n.logged.Clear()
	ctx, cancel := context.WithCancel(n.ctx)
	n.cancel = cancel
	for _, s := range n.senders {
		s.last.Stretch = stretch
		n.sending.Go(func() { s.run(ctx) })
	}
}

func (n *node) pause() {
	n.cancel()
	n.sending.Wait()
}

// ask repeats a request to each consumer of these kinds until it is answered. The soak limits the wait.
func (n *node) ask(kinds ...control.Kind) {
	for _, s := range n.senders {
		for slices.Contains(kinds, s.last.Kind) {
			_, err := address(s.last.Stream).Request(n.ctx, message{}, eventbus.Timeout(5*time.Second))
			if err == nil {
				break
			}
			n.logOnce("asking", err)
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func (s *sender) run(ctx context.Context) {
	for ctx.Err() == nil {
		pace := paces[s.last.Kind]
		if s.last.Kind == control.Large && s.node.flooded.Load() == uint32(s.last.To) {
			pace.burst, pace.rest = 16, 20*time.Millisecond
		}
		for left := 1 + s.random.IntN(pace.burst); left > 0 && ctx.Err() == nil; left-- {
			s.last.Number++
			s.node.record(s.last, s.send(ctx))
		}
		select {
		case <-ctx.Done():
		case <-time.After(pace.rest):
		}
	}
}

// send makes one call. The end of ctx ends only a wait for room.
func (s *sender) send(ctx context.Context) control.Event {
	to, h := address(s.last.Stream), header{ID: s.last, Size: s.random.Uint32N(200)}
	switch kind := s.last.Kind; {
	case kind == control.Request:
		return s.request(h)
	case kind == control.Grouped:
		return s.publish(h, control.Accepted) // the sender's own node has a member, so somebody is to get it
	case kind == control.News, kind == control.Fast && s.random.IntN(8) == 0:
		return s.publish(h, control.Published)
	case kind == control.Fast, kind == control.Shared:
		return s.outcome(to.Send(s.node.ctx, newMessage(h)), control.Accepted)
	case kind == control.Large:
		h.Size = s.random.Uint32N(largestBody)
	}
	err := to.SendWait(ctx, newMessage(h), eventbus.Timeout(time.Hour))
	if errors.Is(err, context.Canceled) {
		return control.Full
	}
	return s.outcome(err, control.Accepted)
}

func (s *sender) publish(h header, success control.Event) control.Event {
	err := address(h.ID.Stream).Publish(s.node.ctx, newMessage(h))
	if err == nil || errors.Is(err, eventbus.ErrFull) { // the copies that had no room are dead letters
		return success
	}
	s.node.logOnce("publish", err)
	return control.Failed
}

func (s *sender) request(h header) control.Event {
	if s.random.IntN(50) == 0 {
		h.ReplySize = largeReply
	}
	reply, err := address(h.ID.Stream).Request(s.node.ctx, newMessage(h))
	if err == nil && (reply.header != header{ID: h.ID, Size: h.ReplySize} || !reply.whole()) {
		s.node.record(h.ID, control.Damaged)
	}
	return s.outcome(err, control.Answered)
}

func (s *sender) outcome(err error, success control.Event) control.Event {
	if err == nil {
		return success
	}
	s.node.logOnce("call", err)
	switch failure, ok := errors.AsType[*eventbus.Error](err); {
	case !ok || failure.Delivered:
		return control.Failed
	case errors.Is(err, eventbus.ErrFull):
		return control.Full
	}
	return control.Refused
}
