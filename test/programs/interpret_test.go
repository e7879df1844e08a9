package programs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
)

const (
	rootKey = "root"
	forever = 10_000 * time.Hour
)

var (
	interpreted = workflow.New[[]op, string]("interpreted")

	// A ledger counts the turns that have committed, by tag.
	ledgers    = entity.NewKind[map[int]int]("ledger")
	enter      = entity.NewMethod[op, int](ledgers, "enter")
	readLedger = entity.NewMethod[struct{}, map[int]int](ledgers, "read")

	errDown = errors.New("down")
)

func childKey(o op) string { return fmt.Sprint("child ", o.Tag) }

func refused(o op) error { return &eventbus.Failure{Code: o.Tag, Message: "refused"} }

// pass is one run of the function from the top. Its branches take turns, so they share it without a lock.
type pass struct {
	*world
	events int
	undos  []int // that it has registered and not begun, oldest first
}

func (w *world) function(r *workflow.Run, body []op) (string, error) {
	p := &pass{world: w}
	p.see(r, "begins")
	out, err := p.body(r, body)
	p.see(r, fmt.Sprint("returns ", out, err))
	w.returned(r.Key, outcome{out, err})
	return out, err
}

// see notes something that each pass must see alike, and in the same order.
func (p *pass) see(r *workflow.Run, what string) {
	p.seen(r.Key, p.events, fmt.Sprint(r.Now().UnixNano(), " ", what))
	p.events++
}

func (p *pass) body(r *workflow.Run, body []op) (string, error) {
	var outs []string
	for _, o := range body {
		began := r.Now()
		out, err := p.op(r, o)
		p.see(r, fmt.Sprint(o.Tag, " gives ", out, err))
		p.ended(o, outcome{out, err}, r.Now().Sub(began))
		if err != nil && o.Stops {
			return "", fmt.Errorf("at %d: %w", o.Tag, err)
		}
		outs = append(outs, outcome{out, err}.String())
	}
	return "[" + strings.Join(outs, " ") + "]", nil
}

func (p *pass) op(r *workflow.Run, o op) (string, error) {
	switch o.Sort {
	case sleep:
		return "", r.Sleep(o.Name, o.Takes)
	case block:
		return "", r.Sleep(o.Name, forever)
	case wait:
		return workflow.NewSignal[string](interpreted, o.Name).Wait(r, forever)
	case timeout:
		return workflow.NewSignal[string](interpreted, o.Name).Wait(r, o.Takes)
	case call, overdraft:
		count, err := workflow.Call(r, o.Name, enter, o.Name, o)
		return strconv.Itoa(count), err
	case send:
		return "", workflow.Send(r, o.Name, enter, o.Name, o)
	case child:
		return workflow.Child(r, o.Name, interpreted, childKey(o), o.Bodies[0])
	case all:
		return p.all(r, o)
	case undo:
		p.undo(r, o)
		return "", nil
	}
	return p.step(r, o)
}

func (p *pass) step(r *workflow.Run, o op) (string, error) {
	var opts []workflow.StepOption
	if o.Tries > 0 {
		opts = append(opts, workflow.Tries(o.Tries))
	}
	try, err := workflow.Step(r, o.Name, func(ctx context.Context, id string) (int, error) { return p.try(ctx, o, id) }, opts...)
	p.see(r, fmt.Sprint(o.Tag, " has the result of try ", try))
	return "", err
}

func (w *world) try(ctx context.Context, o op, id string) (int, error) {
	try := w.tried(o, id, ctx.Err() == nil)
	err := vertigo.Sleep(ctx, o.Takes)
	switch {
	case err != nil:
		return 0, err
	case o.Sort == hopeless || try <= o.Failures:
		return 0, errDown
	case o.Sort == refusal:
		return 0, refused(o)
	}
	return try, nil
}

func (p *pass) all(r *workflow.Run, o op) (string, error) {
	outs := make([]string, len(o.Bodies))
	var branches []func(*workflow.Run) error
	for i, body := range o.Bodies {
		branches = append(branches, func(r *workflow.Run) (err error) {
			outs[i], err = p.body(r, body)
			return err
		})
	}
	err := r.All(o.Name, branches...)
	return strings.Join(outs, "|"), err
}

func (p *pass) undo(r *workflow.Run, o op) {
	p.undos = append(p.undos, o.Tag)
	p.registered(r.Key, o)
	r.Undo(o.Name, func(r *workflow.Run) error {
		last := len(p.undos) - 1
		if last < 0 || p.undos[last] != o.Tag {
			p.t.Errorf("the undo %d has begun, but is not the newest of %v", o.Tag, p.undos)
			return nil
		}
		p.undos = p.undos[:last]
		p.see(r, fmt.Sprint("undoes ", o.Tag))
		_, err := p.body(r, o.Bodies[0])
		if errors.Is(err, workflow.ErrCancelled) {
			p.t.Errorf("the undo %d was cancelled: %v", o.Tag, err)
		}
		p.undone(o)
		return nil // an error would park the run
	})
}

func (w *world) hostLedgers(ctx *vertigo.Context) error {
	return ledgers.Host(ctx,
		enter.Handle(func(t *entity.Turn[map[int]int], o op) (int, error) {
			if *t.State == nil {
				*t.State = map[int]int{}
			}
			(*t.State)[o.Tag]++
			switch {
			case w.turned(o) <= o.Failures:
				return 0, errDown
			case o.Sort == overdraft:
				return 0, refused(o)
			}
			return (*t.State)[o.Tag], nil
		}),
		readLedger.View(func(t *entity.Turn[map[int]int], _ struct{}) (map[int]int, error) { return *t.State, nil }),
	)
}
