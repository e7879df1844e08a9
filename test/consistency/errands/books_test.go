package errands

import (
	"testing"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// rightBooks have a run that has succeeded, and its child.
func rightBooks() *Books {
	b := &Books{Reports: map[string]Report{}, Listed: map[string][]Standing{}}
	succeeded := Standing{State: workflow.Succeeded}
	for _, key := range []string{"a", ChildOf("a")} {
		b.Reports[key] = Report{succeeded, Ending{Standing: succeeded, Out: key}, map[string]bool{callStep: true}, map[string]int{callStep: 1}}
		b.Listed[key] = []Standing{succeeded}
		b.Notes = append(b.Notes, Note{Key: key, Step: lastStep, Value: "lost"}, Note{Key: key, Step: lastStep, Value: key},
			Note{Key: key, Step: lastStep, Seen: true, Value: key})
	}
	b.Reports["a"].Steps[childStep] = true
	b.Notes = append(b.Notes, Note{Key: "a", Step: childStep, Seen: true, Value: ChildOf("a")})
	return b
}

func TestEachSortOfFaultIsFound(t *testing.T) {
	testutil.OK(t, rightBooks().Check())
	for says, spoil := range map[string]func(*Books){
		"has changed":         func(b *Books) { b.Notes = append(b.Notes, Note{Key: "a", Step: lastStep, Seen: true, Value: "lost"}) },
		"no try has returned": func(b *Books) { b.Notes = append(b.Notes, Note{Key: "a", Step: firstStep, Seen: true, Value: "a"}) },
		"its last step's":     func(b *Books) { b.Notes[2].Value = "lost" },
		"its child ended":     func(b *Books) { delete(b.Reports["a"].Steps, childStep) },
		"and the lists":       func(b *Books) { b.Listed["a"] = append(b.Listed["a"], Standing{State: workflow.Running}) },
		"nobody has started":  func(b *Books) { b.Listed["b"] = b.Listed["a"] },
		"map[call:2] for":     func(b *Books) { b.Reports["a"].Effects[callStep]++ },
		"call:1 send:1]":      func(b *Books) { b.Reports["a"].Steps[sendStep] = true },
	} {
		b := rightBooks()
		spoil(b)
		testutil.Says(t, b.Check(), says)
	}
}
