package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store/disk"
	"github.com/vertigo/vertigo/test/consistency/chores"
)

// tally is the state of a payer, or of its payee. One store serves all the rounds.
type tally struct{ Paid, Reminded, Credited int }

type payment struct {
	Number int
	Panics bool
}

type none = struct{}

var (
	tallies = entity.NewKind[tally]("tally")
	pay     = entity.NewMethod[payment, none](tallies, "pay")
	credit  = entity.NewMethod[int, none](tallies, "credit")
	remind  = entity.NewMethod[none, none](tallies, "remind")
	look    = entity.NewMethod[none, tally](tallies, "look")

	visits    = shareddata.NewCounter("visits")
	visitLock = shareddata.NewLock("visits")
)

// stored is what the store has acknowledged. Each field belongs to one sender at a time, and passes from round to round.
type stored struct {
	dir      string
	paid     [2]int
	visited  int64
	inDoubt  int64 // visits that may have counted
	topToken uint64
	orders   orders
}

// cashier hosts the chores and the tallies. Payments and their credits are numbered, so each must find the one before it and no other.
type cashier struct{ counts *accounting }

func (c cashier) Start(ctx *vertigo.Context) error {
	err := chores.Host(ctx)
	if err != nil {
		return err
	}
	return tallies.Host(ctx, entity.IdleAfter(20*time.Millisecond),
		pay.Handle(func(t *entity.Turn[tally], p payment) (none, error) {
			err := errors.Join(credit.Send(t, "to "+t.Key, p.Number), remind.Remind(t, t.ID(), time.Now().Add(5*time.Millisecond), none{}))
			if p.Panics {
				t.State.Paid++
				panic(errPlanned)
			}
			c.expect(t.Key, p.Number, &t.State.Paid)
			return none{}, err
		}),
		credit.Handle(func(t *entity.Turn[tally], number int) (none, error) {
			c.expect(t.Key, number, &t.State.Credited)
			return none{}, nil
		}),
		remind.Handle(func(t *entity.Turn[tally], _ none) (none, error) {
			t.State.Reminded++
			return none{}, nil
		}),
		look.View(func(t *entity.Turn[tally], _ none) (tally, error) { return *t.State, nil }))
}

func (c cashier) expect(key string, number int, count *int) {
	*count++
	if *count != number {
		c.counts.fault(fmt.Errorf("turn %d of %q came where %d was due", number, key, *count))
	}
}

// payAs makes a payer's next payment. One that fails is made again under its ID, perhaps by the next runtime.
func (r *round) payAs(payer int) func(*rand.Rand, *ticket) {
	return func(random *rand.Rand, _ *ticket) {
		number, key := r.stored.paid[payer]+1, strconv.Itoa(payer)
		if random.IntN(200) == 0 { // a panic, which must leave no trace
			if _, err := pay.Request(r.ctx, key, payment{Panics: true}); err == nil {
				r.fault(errors.New("a turn that panicked was acknowledged"))
			}
			return
		}
		_, err := pay.Request(r.ctx, key, payment{Number: number}, entity.ID(strconv.Itoa(number)))
		r.fault(unlessClosing(r.closing, err))
		if err == nil {
			r.stored.paid[payer] = number
			r.events[durableTurn].Add(1)
		}
	}
}

// visit adds to a shared counter under a lock.
func (r *round) visit(*rand.Rand, *ticket) {
	s := &r.stored
	r.fault(unlessClosing(r.closing, visitLock.Do(r.ctx, func(ctx context.Context, token uint64) error {
		if token <= s.topToken {
			r.fault(fmt.Errorf("the lock's token went from %d to %d", s.topToken, token))
		}
		s.topToken = token
		n, err := visits.Add(ctx, 1)
		switch {
		case errors.Is(err, shareddata.ErrOutcomeUnknown):
			s.inDoubt++
		case err != nil:
		case n <= s.visited || n > s.visited+s.inDoubt+1:
			r.fault(fmt.Errorf("the counter went from %d to %d, with %d in doubt", s.visited, n, s.inDoubt))
		default:
			s.visited, s.inDoubt = n, 0
			r.events[lockedVisit].Add(1)
		}
		return err
	})))
}

// auditStore has one more runtime finish the sends and reminders, and checks that each payment had one of each.
// Then it audits the chores.
func (b *accounting) auditStore() (err error) {
	kept, err := disk.Open(b.stored.dir)
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithStore(kept), vertigo.WithLogger(slog.New(logReader{counts: b})))
	if err != nil {
		return errors.Join(err, kept.Close())
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background()), b.balance()) }()
	if _, err := deploy.Verticle(rt.Context(), func() cashier { return cashier{b} }); err != nil {
		return err
	}
	for payer, acknowledged := range b.stored.paid {
		for end := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			from, fromErr := look.Request(rt.Context(), strconv.Itoa(payer), none{})
			to, toErr := look.Request(rt.Context(), "to "+strconv.Itoa(payer), none{})
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
			if unanswered := from.Paid - acknowledged; (unanswered == 0 || unanswered == 1) && from.Reminded == from.Paid && to.Credited == from.Paid {
				break
			}
			if time.Now().After(end) {
				return fmt.Errorf("%d payments were acknowledged, but the payer has %+v and the payee %+v", acknowledged, from, to)
			}
		}
	}
	return b.stored.orders.audit(rt.Context())
}
