package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// States has each item that exists, by its key.
type States map[string]control.Item

// Lives has, for each key, the states that its item has had, in order. The first is none, as is each after a deletion.
type Lives map[string][]control.Item

// Feed checks the batches against the history and the last states, and returns the copy that they make.
func Feed(history []Op, batches []control.Batch, states States) (Lives, error) {
	lives, err := replay(batches)
	if err != nil {
		return nil, err
	}
	writes := possibleWrites(history)
	for key := range states {
		lives.begin(key)
	}
	for _, key := range slices.Sorted(maps.Keys(lives)) {
		life := lives[key]
		for _, item := range life {
			if !writes.explain(key, item) {
				return nil, fmt.Errorf("the feed has %+v of %s, which was not committed", item, key)
			}
		}
		if life[len(life)-1] != states[key] {
			return nil, fmt.Errorf("the feed's copy of %s is %+v, and its state is %+v", key, life[len(life)-1], states[key])
		}
	}
	return lives, lives.checkAcknowledged(history)
}

func (l Lives) begin(key string) {
	if l[key] == nil {
		l[key] = []control.Item{{}}
	}
}

// replay goes by versions, as a copy must: two nodes' calls may overlap, so an earlier change may come again.
func replay(batches []control.Batch) (Lives, error) {
	lives := Lives{}
	newest := map[string]uint64{}
	had := map[control.Change]bool{}
	for _, batch := range batches {
		for _, change := range batch.Changes {
			if had[change] {
				continue
			}
			if change.Version <= newest[change.Key] {
				return nil, fmt.Errorf("the feed on %s gave %+v after version %d, and that is no repeat", batch.Node, change, newest[change.Key])
			}
			had[change] = true
			newest[change.Key] = change.Version
			lives.begin(change.Key)
			life := lives[change.Key]
			last := life[len(life)-1]
			if change.Item == last { // as when an entity that exists is given to a new feed
				continue
			}
			if change.Item.Stamp != 0 && change.Item.Previous != last.Stamp {
				return nil, fmt.Errorf("the feed on %s gave %+v after %+v, which it did not replace", batch.Node, change, last)
			}
			lives[change.Key] = append(life, change.Item)
		}
	}
	return lives, nil
}

// checkAcknowledged wants each change whose call was done, and none of them before one whose call had ended by then.
func (l Lives) checkAcknowledged(history []Op) error {
	done := map[int64]*Op{}    // by the stamp that each wrote
	deleted := map[int64]*Op{} // by the stamp that each deleted
	for i := range history {
		op := &history[i]
		switch {
		case op.Answer.Outcome != control.Done:
		case op.Call.Action == control.PutItem:
			done[op.Call.ID] = op
		case op.Call.Action == control.DeleteItem && op.Answer.Value != 0:
			deleted[op.Answer.Value] = op
		}
	}
	had := map[*Op]bool{}
	for key, life := range l {
		var latest *Op // to begin, of those so far
		for i := 1; i < len(life); i++ {
			op := done[life[i].Stamp]
			if life[i].Stamp == 0 {
				op = deleted[life[i-1].Stamp]
			}
			switch {
			case op == nil:
				continue
			case had[op]:
				return fmt.Errorf("the feed has two changes of %s for %v", key, op)
			case latest != nil && op.Ended < latest.Began:
				return fmt.Errorf("the versions of %s put %v after %v", key, op, latest)
			case latest == nil || op.Began > latest.Began:
				latest = op
			}
			had[op] = true
		}
	}
	for _, op := range slices.Concat(slices.Collect(maps.Values(done)), slices.Collect(maps.Values(deleted))) {
		if !had[op] {
			return fmt.Errorf("the feed lacks the change of %s by %v", op.Call.Key, op)
		}
	}
	return nil
}

// writes has, by their IDs, the calls that may have stored an item.
type writes map[int64]control.Call

func possibleWrites(history []Op) writes {
	w := writes{}
	for _, op := range history {
		if op.Call.Action == control.PutItem && op.Answer.Outcome != control.Failed {
			w[op.Call.ID] = op.Call
		}
	}
	return w
}

func (w writes) explain(key string, item control.Item) bool {
	call, found := w[item.Stamp]
	return item == control.Item{} || found && call.Key == key && call.To == item.Group && call.N == item.Order
}
