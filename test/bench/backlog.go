package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

const (
	busyKeys      = 32
	smallBacklog  = 100 // for each busy key; ten times as many are all the reminders that one may have
	idleKeyPeriod = 20 * time.Millisecond
	idleKeyAlarm  = 100 * time.Millisecond
	starvedAfter  = 5 * time.Second
)

// idleCall is a send or a reminder of an idle key, which should be handled at Due.
type idleCall struct {
	Due      time.Time
	Reminder bool
}

var (
	pileUp    = entity.NewMethod[int, none](tallies, "pile-up")
	goRound   = entity.NewMethod[string, none](tallies, "go-round")
	setAlarm  = entity.NewMethod[none, none](tallies, "set-alarm")
	reachIdle = entity.NewMethod[idleCall, none](tallies, "reach-idle")
)

// backlog keeps its size, since each of its sends or reminders makes another.
type backlog struct {
	of                  string // "sends" or "reminders"
	turns               atomic.Int64
	sendLags, alarmLags chan time.Duration // with room for every idle key's
}

// runBacklog times sends and reminders of idle keys, beside busy keys of the same kind. Each backlog runs once.
func runBacklog(out io.Writer, opts options, s *servers) error {
	for _, of := range []string{"sends", "reminders"} {
		for _, factor := range []int{1, 10} {
			err := s.withSite(func(at *site) error {
				return besideBacklog(out, at, of, factor*min(smallBacklog, opts.size(smallBacklog)), opts.size(100))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *backlog) add(t *tallyTurn, name string) error {
	if b.of == "reminders" {
		return goRound.Remind(t, name, time.Now(), name)
	}
	return goRound.Send(t, t.Key, name)
}

func (b *backlog) host(ctx *vertigo.Context) error {
	return tallies.Host(ctx,
		pileUp.Handle(func(t *tallyTurn, n int) (_ none, err error) {
			for i := 0; i < n && err == nil; i++ {
				err = b.add(t, strconv.Itoa(i))
			}
			return none{}, err
		}),
		goRound.Handle(func(t *tallyTurn, name string) (none, error) {
			t.State.Count++
			b.turns.Add(1)
			return none{}, b.add(t, name)
		}),
		setAlarm.Handle(func(t *tallyTurn, _ none) (none, error) {
			due := time.Now().Add(idleKeyAlarm)
			return none{}, reachIdle.Remind(t, "alarm", due, idleCall{due, true})
		}),
		reachIdle.Handle(func(t *tallyTurn, call idleCall) (none, error) {
			t.State.Count++
			lags := b.sendLags
			if call.Reminder {
				lags = b.alarmLags
			}
			select {
			case lags <- time.Since(call.Due):
			default: // a handler may run again, if its commit failed
			}
			return none{}, nil
		}))
}

func besideBacklog(out io.Writer, at *site, of string, each, idleKeys int) error {
	b := &backlog{of: of, sendLags: make(chan time.Duration, idleKeys), alarmLags: make(chan time.Duration, idleKeys)}
	ctx, err := at.startNode(b.host)
	if err != nil {
		return err
	}
	err = forEach(busyKeys, busyKeys, func(key int) error {
		_, err := pileUp.Request(ctx, storedKey(key), each, patiently)
		return err
	})
	if err != nil {
		return err
	}

	began := time.Now()
	before := b.turns.Load()
	calls := make([]outcome, 2*idleKeys)
	for i := range calls {
		calls[i].due = time.Duration(i) * idleKeyPeriod / 2
	}
	var made atomic.Int64
	requestOnSchedule(calls, func(*outcome) error {
		i := int(made.Add(1))
		if i%2 == 0 {
			return reachIdle.Send(ctx, storedKey(busyKeys+i), idleCall{Due: time.Now()}, patiently)
		}
		_, err := setAlarm.Request(ctx, storedKey(busyKeys+i), none{}, patiently)
		return err
	})
	for _, call := range calls {
		err = errors.Join(err, call.err)
	}
	if err != nil {
		return err
	}
	end := time.Now().Add(starvedAfter)
	sends := describeLags(b.sendLags, end)
	alarms := describeLags(b.alarmLags, end)
	fmt.Fprintf(out, "backlog on %s, %d %s on %d keys at %.0f turns a second; an idle key's ms: a send %s; a reminder %s\n",
		at.name, busyKeys*each, of, busyKeys, float64(b.turns.Load()-before)/time.Since(began).Seconds(), sends, alarms)
	return nil
}

// describeLags waits, until the end, for as many as the channel has room for.
func describeLags(lags chan time.Duration, end time.Time) string {
	for len(lags) < cap(lags) && time.Now().Before(end) {
		time.Sleep(time.Millisecond)
	}
	times := make([]time.Duration, len(lags))
	if len(times) < cap(lags) {
		return fmt.Sprintf("starves (%d of %d had not run after %v)", cap(lags)-len(times), cap(lags), starvedAfter)
	}
	for i := range times {
		times[i] = <-lags
	}
	return fmt.Sprintf("p50 %.1f, p99 %.1f", percentile(times, 50), percentile(times, 99))
}
