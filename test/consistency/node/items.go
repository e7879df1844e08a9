package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

const (
	pageSize    = 3
	spoiltCode  = 409
	feedFailsIn = 100 // one call in so many
)

type itemTurn = entity.Turn[control.Item]

var (
	items      = entity.NewKind[control.Item]("item")
	putItem    = entity.NewMethod[control.Item, int64](items, "put")
	deleteItem = entity.NewMethod[none, int64](items, "delete")
	spoilItem  = entity.NewMethod[control.Item, int64](items, "spoil")
	byGroup    = entity.NewIndex(items, "by-group", func(i control.Item) (string, int64) { return i.Group, i.Order })
)

// stockroom is a node's part in the workload of items. Any goroutine may use it.
type stockroom struct {
	node    string
	bare    bool // it hosts them without the index and the feed
	batches *linefile.File[control.Batch]
	sights  *linefile.File[control.Sight]
	watched sync.Map // the keys that have their lasting watcher
}

func openStockroom(node, dir string, bare bool) (*stockroom, error) {
	batches, feedErr := linefile.Open[control.Batch](filepath.Join(dir, control.FeedFile))
	sights, sightsErr := linefile.Open[control.Sight](filepath.Join(dir, control.SightsFile))
	return &stockroom{node: node, bare: bare, batches: batches, sights: sights}, errors.Join(feedErr, sightsErr)
}

// host lets items leave memory at each lull, so that loads race with reads and watchers.
func (s *stockroom) host(ctx *vertigo.Context) error {
	options := []entity.Option{
		entity.IdleAfter(100 * time.Millisecond), putItem.Handle(onPutItem), deleteItem.Handle(onDeleteItem), spoilItem.Handle(onSpoilItem),
	}
	if !s.bare {
		options = append(options, byGroup.Maintain(), entity.Feed("copy", s.copyOut))
	}
	return items.Host(ctx, options...)
}

func onPutItem(t *itemTurn, item control.Item) (int64, error) {
	item.Previous = t.State.Stamp
	*t.State = item
	return item.Previous, nil
}

func onDeleteItem(t *itemTurn, _ none) (int64, error) {
	deleted := t.State.Stamp
	t.Delete()
	return deleted, nil
}

func onSpoilItem(t *itemTurn, item control.Item) (int64, error) {
	*t.State = item
	return 0, &eventbus.Failure{Code: spoiltCode, Message: "this turn is meant to fail"}
}

// copyOut fails now and then, to show that nothing is lost or overtaken by that.
func (s *stockroom) copyOut(_ context.Context, changes []entity.Change[control.Item]) error {
	if rand.IntN(feedFailsIn) == 0 {
		return errors.New("this call of the feed is meant to fail")
	}
	batch := control.Batch{Node: s.node}
	for _, change := range changes {
		copied := control.Change{Key: change.Key, Version: change.Version}
		if change.State != nil {
			copied.Item = *change.State
		}
		batch.Changes = append(batch.Changes, copied)
	}
	s.batches.Append(batch)
	return nil
}

func changeItem(ctx context.Context, c control.Call) (int64, error) {
	item := control.Item{Stamp: c.ID, Group: c.To, Order: c.N}
	switch c.Action {
	case control.DeleteItem:
		return deleteItem.Request(ctx, c.Key, none{}, sendOptions(c)...)
	case control.SpoilItem:
		return spoilItem.Request(ctx, c.Key, item, sendOptions(c)...)
	}
	return putItem.Request(ctx, c.Key, item, sendOptions(c)...)
}

func (s *stockroom) call(ctx context.Context, c control.Call) control.Answer {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	a := control.Answer{Outcome: control.Done}
	var err error
	switch c.Action {
	case control.GetItem:
		a.Item, err = getItem(limited, c.Key)
		if a.Item != nil {
			a.Value = a.Item.Stamp
		}
	case control.WatchItem:
		a.Value, err = s.watch(ctx, c)
	case control.ListItems:
		defer context.AfterFunc(open, cancel)() // it may be waiting for the index
		a.Listing = new(control.Listing)
		*a.Listing, err = listItems(limited, c.To, c.N < 0)
	case control.ScanItems:
		a.Listing = new(control.Listing)
		*a.Listing, err = scanItems(limited)
	default:
		a.Value, err = changeItem(ctx, c)
	}
	if err != nil {
		a = entityFailure(err)
		a.Disagrees = errors.Is(err, entity.ErrSchema)
	}
	return a
}

func getItem(ctx context.Context, key string) (*control.Item, error) {
	item, found, err := items.Get(ctx, key)
	if !found {
		return nil, err
	}
	return &item, err
}

func listItems(ctx context.Context, group string, descending bool) (listing control.Listing, _ error) {
	var direction []entity.ListOption
	if descending {
		direction = append(direction, entity.Descending())
	}
	options := direction
	for {
		page, err := readPage(ctx, group, options)
		for _, entry := range page {
			listing = append(listing, control.Entry{Key: entry.Key, Item: entry.State})
		}
		if err != nil || len(page) < pageSize {
			return listing, err
		}
		options = append(slices.Clone(direction), entity.After(page[pageSize-1].Cursor))
	}
}

func readPage(ctx context.Context, group string, options []entity.ListOption) (page []entity.Entry[control.Item], _ error) {
	for entry, err := range byGroup.List(ctx, group, options...) {
		if err != nil {
			return nil, err
		}
		page = append(page, entry)
		if len(page) == pageSize {
			break
		}
	}
	return page, nil
}

func scanItems(ctx context.Context) (listing control.Listing, _ error) {
	for key, err := range items.Keys(ctx) {
		if err != nil {
			return nil, err
		}
		item, err := getItem(ctx, key)
		if err != nil {
			return nil, err
		}
		if item != nil {
			listing = append(listing, control.Entry{Key: key, Item: *item})
		}
	}
	return listing, nil
}
