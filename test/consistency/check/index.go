package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// Index checks what a call of ListItems gave while no item of its group changed.
func Index(call control.Call, got control.Listing, states States) error {
	var want control.Listing
	for key, item := range states {
		if item.Group == call.To {
			want = append(want, control.Entry{Key: key, Item: item})
		}
	}
	slices.SortFunc(want, func(a, b control.Entry) int {
		return cmp.Or(cmp.Compare(a.Item.Order, b.Item.Order), cmp.Compare(a.Key, b.Key))
	})
	if call.N < 0 {
		slices.Reverse(want)
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the index lists %+v in the group %s, and the states make that %+v", got, call.To, want)
	}
	return nil
}

// Listings checks those that were made among changes: each entry is a state that its item has had, in that group.
func Listings(history []Op, lives Lives) error {
	for _, op := range history {
		if op.Answer.Disagrees {
			return fmt.Errorf("call %d found the index wrong, though its function has not changed: %s", op.Call.ID, op.Answer.Error)
		}
		if op.Call.Action != control.ListItems || op.Answer.Outcome != control.Done {
			continue
		}
		for _, entry := range op.Answer.Entries() {
			if entry.Item.Group != op.Call.To {
				return fmt.Errorf("call %d listed %+v, which is not in the group %s", op.Call.ID, entry, op.Call.To)
			}
			if !slices.Contains(lives[entry.Key], entry.Item) {
				return fmt.Errorf("call %d listed %+v, which was not committed", op.Call.ID, entry)
			}
		}
	}
	return nil
}
