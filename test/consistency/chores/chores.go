// Package chores is a load of stored work, for the consistency test and the soak: hot keys with backlogs of sends,
// slow turns, senders that fail for a while or for good, and many reminders. Its entities keep their own books.
package chores

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

// Sort is a sort of chore.
type Sort string

// The sorts. All but Reminder are sends.
const (
	Burst    Sort = "burst"    // many at once, to a hot key
	Slow     Sort = "slow"     // its turn waits
	Flaky    Sort = "flaky"    // fails at a hot key for a while, and holds up its sender's later sends
	Doomed   Sort = "doomed"   // is refused at a hot key, and so parked
	Reminder Sort = "reminder" // many at once, of the key that takes the order
	Fatal    Sort = "fatal"    // ends the process that runs it at a hot key, until it is parked
)

// FatalStatus is the exit status of a process that has run a Fatal chore.
const FatalStatus = 86

const (
	senders  = 8
	hotKeys  = 2
	slowKeys = 8

	slowFor    = 100 * time.Millisecond
	flakyFor   = 250 * time.Millisecond
	remindOver = 500 * time.Millisecond
)

// Order has a sender make so many chores, in one turn.
type Order struct {
	Sender string
	Sort   Sort
	Count  int64
}

// RandomOrder returns an order of about four chores, on average.
func RandomOrder(random *rand.Rand) Order {
	order := Order{Sender: key("sender", random.IntN(senders)), Count: 1}
	roll := random.IntN(16)
	switch {
	case roll < 1:
		order.Sort = Burst
		order.Count += random.Int64N(64)
	case roll < 2:
		order.Sort = Reminder
		order.Count += random.Int64N(32)
	case roll < 3:
		order.Sort = Doomed
	case roll < 7:
		order.Sort = Flaky
	default:
		order.Sort = Slow
	}
	return order
}

// FatalOrder returns an order that RandomOrder never does. Its sender's later chores wait behind it.
func FatalOrder() Order { return Order{Sender: key("sender", 0), Sort: Fatal, Count: 1} }

// Place returns once the order has committed.
func (o Order) Place(ctx context.Context, opts ...eventbus.SendOption) error {
	_, err := place.Request(ctx, o.Sender, o, opts...)
	return err
}

// sheet is the state of every key.
type sheet struct {
	Ordered, Done  map[Sort]int64
	Sent, Received map[string]int64 // numbered chores, by the other key
	OutOfOrder     int64
	Early          int64
}

type chore struct {
	Sort      Sort
	Sender    string
	Number    int64 // among those from its sender to its key
	NotBefore time.Time
}

type (
	none = struct{}
	turn = entity.Turn[sheet]
)

var (
	sheets = entity.NewKind[sheet]("chores")
	place  = entity.NewMethod[Order, none](sheets, "place")
	work   = entity.NewMethod[chore, none](sheets, "work")
	remind = entity.NewMethod[chore, none](sheets, string(Reminder))
	refuse = entity.NewMethod[none, none](sheets, string(Doomed))
	die    = entity.NewMethod[none, none](sheets, string(Fatal))
	look   = entity.NewMethod[none, sheet](sheets, "look")
)

// Host has a verticle do the chores.
func Host(ctx *vertigo.Context) error {
	return sheets.Host(ctx, place.Handle(onPlace), work.Handle(onWork), remind.Handle(onRemind), refuse.Handle(onRefuse),
		die.Handle(onDie), look.View(func(t *turn, _ none) (sheet, error) { return *t.State, nil }))
}

func key(role string, i int) string { return role + "-" + strconv.Itoa(i) }

func increment[K comparable](counts *map[K]int64, key K) int64 {
	if *counts == nil {
		*counts = map[K]int64{}
	}
	(*counts)[key]++
	return (*counts)[key]
}

func onPlace(t *turn, o Order) (_ none, err error) {
	for i := int64(0); i < o.Count && err == nil; i++ {
		err = makeChore(t, o.Sort)
	}
	return none{}, err
}

func makeChore(t *turn, sort Sort) error {
	serial := int(increment(&t.State.Ordered, sort))
	c := chore{Sort: sort, Sender: t.Key}
	to := key("hot", serial%hotKeys)
	switch sort {
	case Reminder:
		c.NotBefore = time.Now().Add(rand.N(remindOver))
		return remind.Remind(t, strconv.Itoa(serial), c.NotBefore, c)
	case Doomed:
		return refuse.Send(t, to, none{})
	case Fatal:
		return die.Send(t, to, none{})
	case Flaky:
		c.NotBefore = time.Now().Add(flakyFor)
	case Slow:
		to = key("slow", serial%slowKeys)
	}
	c.Number = increment(&t.State.Sent, to)
	return work.Send(t, to, c)
}

// onWork counts before it fails, so that a failed turn which left a trace would show.
func onWork(t *turn, c chore) (none, error) {
	increment(&t.State.Done, c.Sort)
	if increment(&t.State.Received, c.Sender) != c.Number {
		t.State.OutOfOrder++
	}
	if time.Now().Before(c.NotBefore) {
		return none{}, errors.New("a planned failure, which will pass")
	}
	if c.Sort == Slow {
		return none{}, vertigo.Sleep(t, rand.N(slowFor))
	}
	return none{}, nil
}

func onRemind(t *turn, c chore) (none, error) {
	increment(&t.State.Done, Reminder)
	if time.Now().Before(c.NotBefore) {
		t.State.Early++
	}
	return none{}, nil
}

func onDie(*turn, none) (none, error) {
	os.Exit(FatalStatus)
	return none{}, nil
}

func onRefuse(t *turn, _ none) (none, error) {
	increment(&t.State.Done, Doomed)
	return none{}, &eventbus.Failure{Code: 400, Message: "a planned refusal"}
}
