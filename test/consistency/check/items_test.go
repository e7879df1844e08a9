package check

import (
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// The item "k" is written by the calls 1 and 3, deleted, written by 7, deleted, and written by 11.
var (
	absent = control.Item{}
	first  = control.Item{Stamp: 1}
	second = control.Item{Stamp: 3, Previous: 1}
	third  = control.Item{Stamp: 7}
	last   = control.Item{Stamp: 11}
	life   = []control.Item{absent, first, second, absent, third, absent, last}
)

func itemHistory() []Op {
	return []Op{
		done(1, control.PutItem, 0), done(3, control.PutItem, 1), done(5, control.DeleteItem, 3), done(7, control.PutItem, 0),
		done(9, control.DeleteItem, 7), done(11, control.PutItem, 0),
		op(13, 14, control.PutItem, control.Failed, 0), op(15, 16, control.SpoilItem, control.Unknown, 0),
	}
}

// changes gives the items rising versions.
func changes(items ...control.Item) (list []control.Change) {
	for i, item := range items {
		list = append(list, control.Change{Key: "k", Version: uint64(i + 1), Item: item})
	}
	return list
}

func judgeFeed(history []Op, state control.Item, batches ...[]control.Change) (Lives, error) {
	var all []control.Batch
	for _, batch := range batches {
		all = append(all, control.Batch{Node: "node", Changes: batch})
	}
	return Feed(history, all, States{"k": state})
}

func TestAFeedMayRepeatAndOverlap(t *testing.T) {
	whole := changes(life[1:]...)
	lives, err := judgeFeed(itemHistory(), last, whole[:3], whole[1:5], whole[:2], whole[4:], whole[2:3])
	testutil.OK(t, err)
	testutil.Equal(t, slices.Equal(lives["k"], life), true)

	history := itemHistory()
	history[1].Answer = control.Answer{Outcome: control.Unknown}
	_, err = judgeFeed(history, last, changes(first, first, second, absent, absent, third, absent, last))
	testutil.OK(t, err)
}

func TestFaultsOfAFeedAreFound(t *testing.T) {
	whole := changes(life[1:]...)
	fallen := changes(life[1:]...)
	fallen[3].Version = 1
	level := changes(life[1:]...)
	level[1].Version = 1
	for name, c := range map[string]struct {
		changes []control.Change
		says    string
	}{
		"nothing":                        {nil, "copy of k"},
		"a copy that is behind":          {whole[:5], "copy of k"},
		"a lost change":                  {whole[1:], "did not replace"},
		"a lost deletion":                {changes(first, second, third, absent, last), "did not replace"},
		"a lost change before deletion":  {changes(first, absent, third, absent, last), "lacks the change"},
		"a lost life":                    {changes(first, second, absent, last), "lacks the change"},
		"a version that begins again":    {fallen, "no repeat"},
		"one version for two changes":    {level, "no repeat"},
		"a change that is overtaken":     {slices.Concat(whole[:1], whole[2:3], whole[1:]), "no repeat"},
		"versions against time":          {changes(third, absent, first, second, absent, last), "the versions of k put"},
		"an old change as a new one":     {changes(first, second, absent, third, absent, third, absent, last), "two changes"},
		"a change by a call that failed": {changes(first, second, absent, control.Item{Stamp: 13}, absent, last), "not committed"},
		"a change by a turn that failed": {changes(first, second, absent, control.Item{Stamp: 15}, absent, last), "not committed"},
		"a state that no call wrote":     {changes(first, second, absent, control.Item{Stamp: 7, Order: 1}, absent, last), "not committed"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := judgeFeed(itemHistory(), last, c.changes)
			testutil.Says(t, err, c.says)
		})
	}
	_, err := Feed(itemHistory(), []control.Batch{{Changes: whole}}, States{})
	testutil.Says(t, err, "copy of k")
}

var watcher = control.Watcher{Node: "node", Key: "k"}

func sights(items ...control.Item) (list []control.Sight) {
	for _, item := range items {
		list = append(list, control.Sight{Watcher: watcher, Item: item})
	}
	return list
}

func TestAWatcherMaySkipButNotGoBack(t *testing.T) {
	lives := Lives{"k": life}
	testutil.OK(t, Watchers(sights(life...), lives))
	testutil.OK(t, Watchers(sights(first, first, absent, third, last), lives))
	other := control.Sight{Watcher: control.Watcher{Node: "other", Key: "k"}, Item: first}
	testutil.OK(t, Watchers(append(sights(last), other), lives))

	testutil.Says(t, Watchers(sights(second, first), lives), "went back")
	testutil.Says(t, Watchers(sights(first, absent, second), lives), "went back")
	testutil.Says(t, Watchers(sights(last, absent), lives), "went back")
	testutil.Says(t, Watchers(sights(first, control.Item{Stamp: 15}), lives), "not committed")
	testutil.Says(t, Watchers(sights(first), Lives{}), "not committed")
	testutil.Says(t, Watchers([]control.Sight{{Watcher: watcher, Error: "gone"}}, lives), "ended early: gone")
}

func TestAWatcherMustEndOnTheLastState(t *testing.T) {
	watchers := []control.Watcher{watcher}
	testutil.OK(t, CaughtUp(sights(first, last), watchers, States{"k": last}))
	testutil.OK(t, CaughtUp(sights(first, absent), watchers, States{}))

	testutil.Says(t, CaughtUp(sights(last, first), watchers, States{"k": last}), "has stayed at")
	testutil.Says(t, CaughtUp(sights(first), watchers, States{}), "has stayed at")
	testutil.Says(t, CaughtUp(nil, watchers, States{}), "given nothing")
	testutil.Says(t, CaughtUp([]control.Sight{{Watcher: watcher, Error: "gone"}}, watchers, States{}), "ended early")
}

func TestAnIndexMustEqualTheStates(t *testing.T) {
	low := control.Entry{Key: "z", Item: control.Item{Stamp: 1, Group: "red", Order: -1}}
	high := control.Entry{Key: "a", Item: control.Item{Stamp: 2, Group: "red", Order: 1}}
	tied := control.Entry{Key: "b", Item: control.Item{Stamp: 3, Group: "red", Order: 1}}
	green := control.Entry{Key: "c", Item: control.Item{Stamp: 4, Group: "green", Order: 2}}
	states := States{low.Key: low.Item, high.Key: high.Item, tied.Key: tied.Item, green.Key: green.Item}
	testutil.OK(t, Index(control.Call{To: "red"}, control.Listing{low, high, tied}, states))
	testutil.OK(t, Index(control.Call{To: "red", N: -1}, control.Listing{tied, high, low}, states))

	stale := low
	stale.Item.Stamp = 9
	for name, listing := range map[string]control.Listing{
		"a missing entry":     {low, tied},
		"a repeated entry":    {low, high, high, tied},
		"another group's":     {low, high, tied, green},
		"a wrong order":       {high, tied, low},
		"a tie against keys":  {low, tied, high},
		"a state that is old": {stale, high, tied},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Says(t, Index(control.Call{To: "red"}, listing, states), "the index lists")
		})
	}
}

func TestAListingAmongChangesHasOnlyCommittedStatesOfItsGroup(t *testing.T) {
	red := control.Item{Stamp: 1, Group: "red"}
	green := control.Item{Stamp: 2, Previous: 1, Group: "green"}
	judge := func(item control.Item) error {
		list := done(1, control.ListItems, 0)
		list.Call.To = "red"
		list.Answer.Listing = &control.Listing{{Key: "k", Item: item}}
		return Listings([]Op{list}, Lives{"k": {absent, red, green}})
	}
	testutil.OK(t, judge(red))
	testutil.Says(t, judge(green), "not in the group")
	testutil.Says(t, judge(control.Item{Stamp: 3, Group: "red"}), "not committed")
	testutil.OK(t, Listings([]Op{done(1, control.ListItems, 0)}, nil))
	failed := op(1, 2, control.ListItems, control.Unknown, 0)
	testutil.OK(t, Listings([]Op{failed}, nil))
	failed.Answer.Disagrees = true
	testutil.Says(t, Listings([]Op{failed}, nil), "found the index wrong")
}
