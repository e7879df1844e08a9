package check

import (
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// Requests compares the history's calls of blockers and bystanders with the handlers that began. None may be handled
// twice. One that was answered was handled where its answer says, and one that failed for certain was not handled.
func Requests(history []Op, handlings []control.Handling) error {
	handlers := map[int64]string{} // the node, by the ID of the call
	for _, h := range handlings {
		first, isRepeat := handlers[h.ID]
		switch {
		case isRepeat:
			return fmt.Errorf("call %d was handled twice, on %s and on %s", h.ID, first, h.Node)
		case h.Overlaps:
			return fmt.Errorf("the handler of call %d began on %s while another of its instance was blocked", h.ID, h.Node)
		}
		handlers[h.ID] = h.Node
	}
	for i := range history {
		op := &history[i]
		node, isHandled := handlers[op.Call.ID]
		delete(handlers, op.Call.ID)
		switch {
		case op.Answer.Outcome != control.Done && op.Answer.Error == "":
			return fmt.Errorf("%v has neither an answer nor an error", op)
		case op.Answer.Outcome == control.Failed && isHandled:
			return fmt.Errorf("%v was handled on %s, though its error says that it was not delivered: %s", op, node, op.Answer.Error)
		case op.Answer.Outcome != control.Done:
		case op.Answer.Value != op.Call.ID:
			return fmt.Errorf("%v has another call's answer", op)
		case !isHandled || node != op.Answer.Node:
			return fmt.Errorf("%v has an answer from %q, which did not handle it", op, op.Answer.Node)
		}
	}
	for id, node := range handlers {
		return fmt.Errorf("%s handled call %d, which nobody made", node, id)
	}
	return nil
}

// MostAdded returns the most loops that a node is known to have added at once.
func MostAdded(handlings []control.Handling) (most int64) {
	for _, h := range handlings {
		most = max(most, h.Added)
	}
	return most
}

// LoopsAdded fails unless a blocker, and a bystander, has run while as many handlers were blocked as there were loops
// to begin with.
func LoopsAdded(blockers, bystanders []control.Handling) error {
	switch {
	case MostAdded(blockers) == 0:
		return errors.New("no loop was ever added for a blocker")
	case MostAdded(bystanders) == 0:
		return errors.New("no bystander ever ran while the first loops were all blocked")
	}
	return nil
}

// BlockingTurns wants each of the history's additions to have had a turn, with no other of its key beside it on that
// node. Each must have been tried until it was done, so that Linearizable can tell one that counted twice.
//
// A node that has lost a key may still run a turn, and so may one that cannot commit. So an addition may have several.
func BlockingTurns(history []Op, turns []control.Handling) error {
	ran := map[int64]bool{}
	for _, turn := range turns {
		if turn.Overlaps {
			return fmt.Errorf("the turn of call %d began on %s while another of its key was blocked", turn.ID, turn.Node)
		}
		ran[turn.ID] = true
	}
	for i := range history {
		op := &history[i]
		switch {
		case op.Call.Action != control.BlockingAdd:
		case op.Answer.Outcome != control.Done:
			return fmt.Errorf("call %d was never done: %s", op.Call.ID, op.Answer.Error)
		case !ran[op.Call.ID]:
			return fmt.Errorf("%v has had no turn", op)
		}
	}
	return nil
}
