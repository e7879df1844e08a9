// Package errands is a load of workflows, for the consistency test. Each run has steps, a call, a sleep, a wait, a
// child, a send and an undo. An entity counts their effects, and a diary has what was returned and what was seen.
package errands

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
)

// The names of the steps. An effect has the name of its step.
const (
	firstStep = "first"
	callStep  = "call"
	sleepStep = "sleep"
	waitStep  = "nudge"
	childStep = "child"
	sendStep  = "send"
	lastStep  = "last"
	undoStep  = "undo"
)

const (
	longestStep = 150 * time.Millisecond
	// longestWait is past the time for which a run that waits stays in memory.
	longestWait = 2 * time.Second
)

// plan is a run's input.
type plan struct {
	Child, Fails bool
	Sleep, Wait  time.Duration
}

// planOf depends only on the key, so any node may start a run again.
func planOf(key string) plan {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(key))), 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	return plan{Fails: random.IntN(4) == 0, Sleep: upTo(longestWait), Wait: upTo(longestWait)}
}

// ChildOf returns the key of a run's child.
func ChildOf(key string) string { return key + "/child" }

type ledger struct{ Effects map[string]int }

var (
	errand = workflow.New[plan, string]("errand")
	nudge  = workflow.NewSignal[string](errand, waitStep)

	ledgers = entity.NewKind[ledger]("ledger") // one for each run
	count   = entity.NewMethod[string, string](ledgers, "count")
	look    = entity.NewMethod[struct{}, ledger](ledgers, "look")

	errPlanned = &eventbus.Failure{Code: 400, Message: "a planned failure"}
)

// Host has a verticle run errands.
func (d *Diary) Host(ctx *vertigo.Context) error {
	return errors.Join(
		errand.Host(ctx, d.run),
		ledgers.Host(ctx, count.Handle(d.onCount), look.View(func(t *entity.Turn[ledger], _ struct{}) (ledger, error) { return *t.State, nil })),
	)
}

func (d *Diary) onCount(t *entity.Turn[ledger], step string) (string, error) {
	if t.State.Effects == nil {
		t.State.Effects = map[string]int{}
	}
	t.State.Effects[step]++
	return d.token(t.Key, step), nil
}

// token returns a result that no other try has.
func (d *Diary) token(key, step string) string {
	token := cryptorand.Text()
	d.notes.Append(Note{Key: key, Step: step, Value: token})
	return token
}

func (d *Diary) run(r *workflow.Run, p plan) (string, error) {
	r.Undo(undoStep, func(r *workflow.Run) error { return workflow.Send(r, undoStep, count, r.Key, undoStep) })
	stages := []struct {
		name       string
		parentOnly bool
		do         func() (string, error)
	}{
		{firstStep, false, func() (string, error) { return d.step(r, firstStep) }},
		{callStep, false, func() (string, error) { return workflow.Call(r, callStep, count, r.Key, callStep) }},
		{sleepStep, true, func() (string, error) { return "", r.Sleep(sleepStep, p.Sleep) }},
		{waitStep, true, func() (string, error) { return nudge.Wait(r, p.Wait) }},
		{childStep, true, func() (string, error) {
			return workflow.Child(r, childStep, errand, ChildOf(r.Key), plan{Child: true})
		}},
		{sendStep, true, func() (string, error) { return "", workflow.Send(r, sendStep, count, r.Key, sendStep) }},
		{lastStep, false, func() (string, error) { return d.step(r, lastStep) }},
	}
	var last string
	for _, stage := range stages {
		if stage.parentOnly && p.Child {
			continue
		}
		var err error
		last, err = stage.do()
		d.notes.Append(Note{Key: r.Key, Step: stage.name, Seen: true, Value: last, Err: textOf(err)})
		if err != nil && !errors.Is(err, eventbus.ErrTimeout) {
			return "", err
		}
	}
	if p.Fails {
		return "", errPlanned
	}
	return last, nil
}

func (d *Diary) step(r *workflow.Run, name string) (string, error) {
	key := r.Key
	return workflow.Step(r, name, func(context.Context, string) (string, error) {
		time.Sleep(rand.N(longestStep))
		if rand.N(16) == 0 {
			return "", errors.New("a planned failure, which will pass")
		}
		return d.token(key, name), nil
	})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Start may be repeated.
func Start(ctx context.Context, key string) error { return errand.Start(ctx, key, planOf(key)) }

// Cancel may be repeated.
func Cancel(ctx context.Context, key string) error { return errand.Cancel(ctx, key, "as planned") }

// Signal sends the run one that no other call has.
func (d *Diary) Signal(ctx context.Context, key string, id int64) error {
	return nudge.Send(ctx, key, d.token(key, waitStep), entity.ID(strconv.FormatInt(id, 10)))
}
