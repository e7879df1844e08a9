package admin

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// maxResolved is how many deliveries one request retries or drops.
	maxResolved = 10_000
	// resolvers is for how many keys it does so at once, so that their turns share commits.
	resolvers = 32
)

// delivery is one that was stuck when it was read.
type delivery struct{ key, method, item string }

func deliveryOf(entry storage.Entry) delivery {
	stuck, _ := records.DecodeStuck(entry.Value) // a damaged one can still be dropped
	return delivery{entry.Key.ID, stuck.GetMethod(), records.StuckItem(entry.Key)}
}

// tally counts the deliveries that were retried or dropped, and those that were no longer stuck by then.
type tally struct {
	Done int `json:"done"`
	Gone int `json:"gone"`
}

// findStuck returns nil if the delivery is not stuck. It only reads the call.
func (c *call) findStuck(key, item string) (*delivery, error) {
	at := records.At(c.kind, key)
	keys := []storage.Key{at.Stuck(false, item), at.Stuck(true, item)}
	found, err := c.store.GetEach(c.ctx, keys...)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(found, func(record storage.Record) bool { return record.Found })
	if i < 0 {
		return nil, nil
	}
	return new(deliveryOf(storage.Entry{Key: keys[i], Record: found[i]})), nil
}

// resolve reports false if the delivery is no longer stuck. It only reads the call.
func (c *call) resolve(d delivery) (bool, error) {
	failure := repair.Resolve(c.ctx, c.kind, d.key, d.method, d.item, c.route.verb == "drop")
	if !errors.Is(failure, eventbus.ErrGone) {
		return failure == nil, orConflict(failure)
	}
	// A host that ends gives the same error.
	if err := c.store.CatchUp(c.ctx); err != nil {
		return false, err
	}
	still, err := c.findStuck(d.key, d.item)
	if still != nil {
		return false, failure
	}
	return false, err
}

func (c *call) resolveOne() error {
	item, err := hex.DecodeString(c.values["id"])
	if err != nil || len(item) != records.StampSize && len(item) != records.SenderSize+records.StampSize {
		return refuse(http.StatusBadRequest, "%.100q is not the id of a delivery", c.values["id"])
	}
	c.note("id", c.values["id"])
	notStuck := refuse(http.StatusNotFound, "the delivery is not stuck: it may have been delivered, dropped or replaced")
	d, err := c.findStuck(c.key, string(item))
	if d == nil {
		return cmp.Or(err, notStuck)
	}
	c.note("method", d.method)
	isDone, err := c.resolve(*d)
	if !isDone {
		return cmp.Or(err, notStuck)
	}
	return c.reply(tally{Done: 1})
}

func (c *call) resolveMatching() error {
	c.note("query", fmt.Sprintf("%.2000s", c.r.URL.RawQuery))
	if !slices.ContainsFunc(strings.Fields(filters), c.query.Has) && c.query.Get("all") != "true" {
		return refuse(http.StatusBadRequest, "it needs one of the filters %q, or all=true", strings.Fields(filters))
	}
	p, err := c.askedPage(maxResolved, maxResolved)
	if err != nil {
		return err
	}
	// All are found first, so that one which fails again is not met again.
	byKey := map[string][]delivery{}
	err = fillStored(p, c.matchingStuck(p.after), func(entry storage.Entry) (any, error) {
		byKey[entry.Key.ID] = append(byKey[entry.Key.ID], deliveryOf(entry))
		return struct{}{}, nil
	})
	if err != nil {
		return err
	}
	count, err := c.resolveAll(byKey)
	c.note("done", count.Done)
	if err != nil {
		return fmt.Errorf("after %d of %d deliveries: %w", count.Done+count.Gone, len(p.items), err)
	}
	c.linkNext(p)
	return c.reply(count)
}

// resolveAll keeps each key's deliveries in order. An error ends the work on its own key, and on all if no host or store answers.
func (c *call) resolveAll(byKey map[string][]delivery) (count tally, failure error) {
	work := make(chan []delivery, len(byKey))
	for _, deliveries := range byKey {
		work <- deliveries
	}
	close(work)
	var mu sync.Mutex // guards count and failure
	resolveKey := func(deliveries []delivery) (err error) {
		for i := 0; i < len(deliveries) && err == nil; i++ {
			var isDone bool
			isDone, err = c.resolve(deliveries[i])
			mu.Lock()
			switch {
			case err != nil:
				failure = cmp.Or(failure, err)
			case isDone:
				count.Done++
			default:
				count.Gone++
			}
			mu.Unlock()
		}
		return err
	}
	var workers sync.WaitGroup
	for range min(resolvers, len(byKey)) {
		workers.Go(func() {
			for deliveries := range work {
				if err := resolveKey(deliveries); err != nil && statusOf(err) >= http.StatusInternalServerError {
					return
				}
			}
		})
	}
	workers.Wait()
	return count, failure
}
