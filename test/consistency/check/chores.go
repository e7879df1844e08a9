package check

import (
	"fmt"

	"github.com/vertigo/vertigo/test/consistency/chores"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// Chores compares the books with the history's orders. Each must have been tried until it was done.
func Chores(history []Op, books chores.Books) error {
	ordered := map[chores.Sort]int64{}
	for _, op := range history {
		if op.Call.Action != control.Order {
			continue
		}
		if op.Answer.Outcome != control.Done {
			return fmt.Errorf("call %d was never done: %s", op.Call.ID, op.Answer.Error)
		}
		ordered[op.Call.Order.Sort] += op.Call.Order.Count
	}
	return books.Check(ordered)
}
