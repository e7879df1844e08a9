package errands

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vertigo/vertigo/actor/workflow"
)

// Books are what is known once every run has ended.
type Books struct {
	Reports map[string]Report // of each key that may have a run, and of its child
	Listed  map[string][]Standing
	Notes   []Note
}

type place struct{ key, step string }

// Check says where the books disagree with themselves.
func (b Books) Check() error {
	seen, err := b.checkNotes()
	for _, key := range slices.Sorted(maps.Keys(b.Reports)) {
		fault := errors.Join(b.checkEnding(key, seen), b.checkEffects(key))
		if fault != nil {
			err = errors.Join(err, fmt.Errorf("run %s: %w", key, fault))
		}
	}
	for key := range b.Listed {
		_, known := b.Reports[key]
		if !known {
			err = errors.Join(err, fmt.Errorf("run %s is listed, and nobody has started it", key))
		}
	}
	return err
}

// checkNotes returns what the functions have seen of each step.
func (b Books) checkNotes() (seen map[place]Note, err error) {
	seen = map[place]Note{}
	returned := map[Note]bool{}
	for _, n := range b.Notes {
		at := place{n.Key, n.Step}
		first, isReplay := seen[at]
		switch {
		case !n.Seen:
			returned[n] = true
		case isReplay && n != first:
			err = errors.Join(err, fmt.Errorf("a step's result has changed from %+v to %+v", first, n))
		case n.Value != "" && n.Step != childStep && !returned[Note{Key: n.Key, Step: n.Step, Value: n.Value}]:
			err = errors.Join(err, fmt.Errorf("no try has returned %+v", n))
		default:
			seen[at] = n
		}
	}
	return seen, err
}

func (b Books) checkEnding(key string, seen map[place]Note) error {
	r := b.Reports[key]
	child := b.Reports[ChildOf(key)].Ending
	hasChild := child.State > workflow.Parked
	_, calledChild := r.Steps[childStep]
	switch {
	case r.Ending.Missing && len(b.Listed[key]) == 0 && !hasChild:
		return nil
	case r.Ending.Standing != r.Status || !slices.Equal(b.Listed[key], []Standing{r.Status}):
		return fmt.Errorf("its Await gives %+v, its Status %+v and the lists %+v", r.Ending, r.Status, b.Listed[key])
	case r.Status.State == workflow.Succeeded && (r.Ending.Out == "" || r.Ending.Out != seen[place{key, lastStep}].Value):
		return fmt.Errorf("its result is %q, and its last step's %+v", r.Ending.Out, seen[place{key, lastStep}])
	case hasChild && !calledChild || r.Steps[childStep] != (child.State == workflow.Succeeded) || child.Out != seen[place{key, childStep}].Value:
		return fmt.Errorf("its child ended with %+v, and it saw %+v", child, seen[place{key, childStep}])
	}
	return nil
}

func (b Books) checkEffects(key string) error {
	r := b.Reports[key]
	want := map[string]int{}
	for _, step := range []string{callStep, sendStep} {
		if r.Steps[step] {
			want[step] = 1
		}
	}
	if r.Status.State > workflow.Succeeded {
		want[undoStep] = 1
	}
	if !maps.Equal(r.Effects, want) {
		return fmt.Errorf("its effects did not count once: it has %v for %v", r.Effects, want)
	}
	return nil
}
