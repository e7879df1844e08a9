package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

// The clients' items change so often that the next change would hide a watcher or an index that had missed one.
// So there are quiet items too, in a group of their own, which only the trial changes, between its faults.
const (
	quietItems = 12
	quietGroup = "quiet"
	// staleListLimit is for a List that is likely to wait for as long as some nodes lack the index.
	staleListLimit = 200 * time.Millisecond
)

var busyGroups = []string{"red", "green"}

func quietKey(i int) string { return fmt.Sprint("quiet-", i) }

// randomOrder makes ties likely. For a List, its sign is the direction.
func randomOrder(random *rand.Rand) int64 { return random.Int64N(6) - 3 }

func nextItemCall(c *client) control.Call {
	call := control.Call{Key: c.key("item", 8), Action: pick(c.Rand,
		control.PutItem, control.PutItem, control.PutItem, control.PutItem, control.PutItem, control.DeleteItem, control.DeleteItem,
		control.SpoilItem, control.GetItem, control.GetItem, control.WatchItem, control.ListItems)}
	switch call.Action {
	case control.PutItem, control.SpoilItem:
		call.To = pick(c.Rand, busyGroups[0], busyGroups[0], busyGroups[1], "")
		call.N = randomOrder(c.Rand)
	case control.ListItems:
		call.Key = ""
		call.To = pick(c.Rand, busyGroups...)
		call.N = randomOrder(c.Rand)
	}
	call.Once = (call.Action == control.PutItem || call.Action == control.DeleteItem) && c.IntN(2) == 0
	return call
}

// stirQuietItems has each node watch them all, and then changes or deletes about half.
func (t *trial) stirQuietItems() error {
	var watches errgroup.Group
	for _, n := range t.site.liveNodes() {
		for i := range quietItems {
			watches.Go(func() error {
				_, err := t.clients.insist(n, control.Call{Action: control.WatchItem, Key: quietKey(i)})
				return err
			})
		}
	}
	err := watches.Wait()
	if err != nil {
		return err
	}
	var changes errgroup.Group
	for _, i := range t.itemRandom.Perm(quietItems)[:quietItems/2] {
		n := pick(t.itemRandom, t.site.liveNodes()...)
		call := control.Call{
			Action: pick(t.itemRandom, control.PutItem, control.PutItem, control.PutItem, control.DeleteItem),
			Key:    quietKey(i), To: pick(t.itemRandom, quietGroup, quietGroup, quietGroup, ""), N: randomOrder(t.itemRandom), Once: true,
		}
		changes.Go(func() error {
			_, err := t.clients.insist(n, call)
			return err
		})
	}
	return changes.Wait()
}

// checkQuietItems wants the index right at once, and the watchers soon.
func (t *trial) checkQuietItems() error {
	n := pick(t.itemRandom, t.site.liveNodes()...)
	var watchers []control.Watcher
	for _, watching := range t.site.liveNodes() {
		for i := range quietItems {
			watchers = append(watchers, control.Watcher{Node: watching.name, Key: quietKey(i)})
		}
	}
	states, err := t.getItems(n, watchers)
	if err != nil {
		return err
	}
	list := control.Call{Action: control.ListItems, To: quietGroup, N: randomOrder(t.itemRandom), Timeout: staleListLimit}
	if !t.site.rolledBack {
		err = t.checkIndex(n, list, states)
	} else if a := t.clients.do(n, list); a.Outcome == control.Done {
		err = check.Index(list, a.Entries(), states)
	}
	if err != nil {
		return err
	}
	return eventually("the watchers of the quiet items have caught up", func() error {
		sights, err := t.sights()
		return errors.Join(err, check.CaughtUp(sights, watchers, states))
	})
}

// getItems reads, all at once, the items of the watchers.
func (t *trial) getItems(n *node, watchers []control.Watcher) (check.States, error) {
	answers := map[string]*control.Answer{}
	var reads errgroup.Group
	for _, w := range watchers {
		if answers[w.Key] != nil {
			continue
		}
		a := new(control.Answer)
		answers[w.Key] = a
		reads.Go(func() (err error) {
			*a, err = t.clients.insist(n, control.Call{Action: control.GetItem, Key: w.Key})
			return err
		})
	}
	err := reads.Wait()
	states := check.States{}
	for key, a := range answers {
		if a.Item != nil {
			states[key] = *a.Item
		}
	}
	return states, err
}

func (t *trial) checkIndex(n *node, list control.Call, states check.States) error {
	a, err := t.clients.insist(n, list)
	if err != nil {
		return err
	}
	return check.Index(list, a.Entries(), states)
}

func (t *trial) sights() ([]control.Sight, error) {
	more, err := t.newSights.Next()
	t.seen = append(t.seen, more...)
	return t.seen, err
}

// awaitWatchers reads the states anew each time, since a call of unknown outcome may still take effect.
func (t *trial) awaitWatchers() error {
	nodes := t.site.liveNodes()
	return eventually("every watcher is at the last state", func() error {
		sights, err := t.sights()
		if err != nil {
			return err
		}
		var watchers []control.Watcher
		for _, sight := range sights {
			lives := slices.ContainsFunc(nodes, func(n *node) bool { return n.name == sight.Node })
			if lives && !slices.Contains(watchers, sight.Watcher) {
				watchers = append(watchers, sight.Watcher)
			}
		}
		states, err := t.getItems(nodes[0], watchers)
		return errors.Join(err, check.CaughtUp(sights, watchers, states))
	})
}

// auditItems needs nodes that all have the index and the feed, and items that no longer change.
func (t *trial) auditItems(n *node) error {
	scan, err := t.clients.insist(n, control.Call{Action: control.ScanItems, Timeout: waitLimit})
	if err != nil {
		return err
	}
	states := check.States{}
	for _, entry := range scan.Entries() {
		states[entry.Key] = entry.Item
	}
	for _, group := range append([]string{quietGroup}, busyGroups...) {
		for _, direction := range []int64{1, -1} {
			err = t.checkIndex(n, control.Call{Action: control.ListItems, To: group, N: direction}, states)
			if err != nil {
				return err
			}
		}
	}
	history, err := t.clients.history.read(itemCalls)
	if err != nil {
		return err
	}
	var lives check.Lives
	err = eventually("the feed is right", func() error {
		batches, err := linefile.Read[control.Batch](filepath.Join(t.site.dir, control.FeedFile))
		if err == nil {
			lives, err = check.Feed(history, batches, states)
		}
		return err
	})
	if err != nil {
		return err
	}
	changes := 0
	for _, life := range lives {
		changes += len(life) - 1
	}
	sights, err := t.sights()
	t.say("the feed has had %d changes of %d items, and their watchers %d states", changes, len(lives), len(sights))
	return errors.Join(err, check.Watchers(sights, lives), check.Listings(history, lives))
}
