package check

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/control"
)

func op(began, ended time.Duration, action control.Action, outcome control.Outcome, value int64) Op {
	return Op{
		Began: began, Ended: ended, Call: control.Call{ID: int64(began), Action: action, Key: "k"},
		Answer: control.Answer{Outcome: outcome, Value: value},
	}
}

func done(at time.Duration, action control.Action, value int64) Op {
	return op(at, at+1, action, control.Done, value)
}

func TestAnomaliesAreFoundAndDrawn(t *testing.T) {
	for name, history := range map[string][]Op{
		"a lost update":                  {done(1, control.Add, 1), done(3, control.Add, 1)},
		"a stale read":                   {done(1, control.Add, 1), done(3, control.Read, 0)},
		"an add that counts twice":       {op(1, 2, control.Add, control.Unknown, 0), done(3, control.Read, 2)},
		"an effect of a call that fails": {op(1, 2, control.CounterAdd, control.Failed, 0), done(3, control.CounterGet, 1)},
		"a value from the future":        {done(1, control.MapGet, 3), op(3, 4, control.MapPut, control.Unknown, 0)},
		"a value that comes back":        {done(1, control.MapPut, 0), done(3, control.MapDelete, 0), done(5, control.MapGet, 1)},
		"a stale Get":                    {done(1, control.Add, 1), done(3, control.Get, 0)},
		"a Get of a deleted item":        {done(1, control.PutItem, 0), done(3, control.DeleteItem, 1), done(5, control.GetItem, 1)},
		"a Get of a failed turn":         {op(1, 2, control.SpoilItem, control.Unknown, 0), done(3, control.GetItem, 1)},
		"a Watch that begins behind":     {done(1, control.PutItem, 0), done(3, control.WatchItem, 0)},
		"a token that is given twice":    {op(1, 9, control.Lock, control.Done, 7), done(3, control.Lock, 7)},
		"a token that falls":             {done(1, control.Lock, 7), done(3, control.Lock, 6)},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			err := Linearizable(history, testutil.Patience, dir)
			testutil.Is(t, err, ErrNotLinearizable)
			testutil.Says(t, err, "no order explains call ")
			testutil.Equal(t, len(testutil.Must(os.ReadDir(dir))), 1)
		})
	}
	shared := done(1, control.Lock, 1)
	shared.Answer.Shared = true
	testutil.Says(t, Linearizable([]Op{shared}, testutil.Patience, t.TempDir()), "granted again")
}

func TestASearchThatRunsOutOfTimeIsNoPass(t *testing.T) {
	history := []Op{done(200, control.MapGet, 1000)}
	for i := range time.Duration(60) {
		history = append(history, op(1+i, 100, control.MapPut, control.Done, 0))
	}
	testutil.Is(t, Linearizable(history, time.Millisecond, t.TempDir()), ErrUndecided)
}

func TestManyUnknownOutcomesAreQuicklyDecided(t *testing.T) {
	var history []Op
	for i := range time.Duration(500) {
		for _, action := range []control.Action{control.Add, control.MapPut, control.MapDelete} {
			history = append(history, op(1+2*i, 2000, action, control.Unknown, 0))
		}
	}
	history = append(history, done(3000, control.Read, 250), done(3000, control.MapGet, 7))
	testutil.OK(t, Linearizable(history, testutil.Patience, t.TempDir()))
	testutil.Is(t, Linearizable(append(history, done(4000, control.Read, 249)), testutil.Patience, t.TempDir()), ErrNotLinearizable)
}

// apply is what a call does when it is alone.
func apply(value int64, c control.Call) (next, answer int64) {
	switch c.Action {
	case control.CounterAdd:
		return value + 1, value + 1
	case control.CounterSwap:
		if value == c.N {
			return value + 1, 1
		}
		return value, 0
	case control.MapPut:
		return c.ID, 0
	case control.MapDelete:
		return 0, 0
	case control.DeleteItem:
		return 0, value
	case control.MapUpdate, control.PutItem:
		return c.ID, value
	case control.MapPutIfAbsent:
		if value == 0 {
			return c.ID, 0
		}
	}
	return value, value
}

// isLinearizable is the plain way, which leaves each call of unknown outcome open for ever.
func isLinearizable(history []Op) bool {
	var ops []porcupine.Operation
	for i := range history {
		ops = append(ops, history[i].during(history[i].Ended))
		if history[i].unknown() {
			ops[i].Return = math.MaxInt64
		}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, _ any) (bool, any) {
			op := input.(*Op)
			next, answer := apply(state.(int64), op.Call)
			return op.unknown() || answer == op.Answer.Value, next
		},
	}, ops)
}

// randomHistory has some calls of unknown outcome, and some wrong answers.
func randomHistory(random *rand.Rand, actions []control.Action) (history []Op) {
	var value int64
	for i := range time.Duration(8) {
		o := op(10*(i+3)-time.Duration(random.IntN(25)), 10*(i+3)+time.Duration(random.IntN(25)), actions[random.IntN(len(actions))], control.Done, 0)
		o.Call.ID = int64(i + 1)
		for _, earlier := range history {
			if earlier.Ended < o.Began && earlier.Call.Action != control.CounterSwap && !earlier.unknown() {
				o.Call.N = earlier.Answer.Value
			}
		}
		next, answer := apply(value, o.Call)
		switch action := o.Call.Action; {
		case random.IntN(3) == 0:
			o.Answer.Outcome, answer = control.Unknown, 0
			next = []int64{value, next}[random.IntN(2)]
		case random.IntN(8) > 0 || action == control.MapPut || action == control.MapDelete:
		case action == control.CounterSwap:
			answer = 1 - answer
		default:
			answer = random.Int64N(5)
		}
		value, o.Answer.Value = next, answer
		history = append(history, o)
	}
	return history
}

func TestTheModelsAgreeWithLeavingUnknownCallsOpen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, actions := range [][]control.Action{
		{control.CounterAdd, control.CounterGet, control.CounterSwap},
		{control.MapGet, control.MapPut, control.MapPutIfAbsent, control.MapUpdate, control.MapDelete},
		{control.GetItem, control.WatchItem, control.PutItem, control.PutItem, control.DeleteItem},
	} {
		verdicts, m := map[bool]int{}, models[actions[0]]
		for range 3000 {
			history := randomHistory(random, actions)
			var ops []*Op
			for i := range history {
				ops = append(ops, &history[i])
			}
			want := isLinearizable(history)
			verdicts[want]++
			if porcupine.CheckOperations(m.rules(), m.prepare(ops)) != want {
				t.Fatalf("the %s does not say %v of %+v", m.name, want, history)
			}
		}
		if min(verdicts[true], verdicts[false]) < 300 {
			t.Errorf("the verdicts on the %s are too much alike: %v", m.name, verdicts)
		}
	}
}

func TestWalletsMustHaveCountedEachCallOnce(t *testing.T) {
	history := []Op{done(1, control.Transfer, 0), done(3, control.Note, 0), done(5, control.Remind, 0)}
	history[0].Call.To, history[0].Call.N = "other", 10
	judge := func(change func(*control.Wallet)) error {
		w := control.Wallet{Balance: -10, Sent: map[string]int64{"other": 1}}
		w.Notes.Add(3)
		w.Reminders.Add(5)
		change(&w)
		return Wallets(history, map[string]control.Wallet{"k": w, "other": {Balance: 10, Received: map[string]int64{"k": 1}}})
	}
	testutil.OK(t, judge(func(*control.Wallet) {}))
	testutil.Says(t, judge(func(w *control.Wallet) { w.Balance = 0 }), "money is not conserved")
	testutil.Says(t, judge(func(w *control.Wallet) { w.Sent["other"]++ }), "transfers did not count once")
	testutil.Says(t, judge(func(w *control.Wallet) { w.OutOfOrder++ }), "out of order")
	testutil.Says(t, judge(func(w *control.Wallet) { w.Notes.Add(3) }), "sends did not count once")
	testutil.Says(t, judge(func(w *control.Wallet) { w.Reminders.Sum++ }), "reminders did not count once")
	testutil.Says(t, judge(func(w *control.Wallet) { w.Early++ }), "early")
	history[1].Answer.Outcome = control.Unknown
	testutil.Says(t, judge(func(*control.Wallet) {}), "never done")
}
