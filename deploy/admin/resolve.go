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
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxResolved is how many deliveries one request retries or drops.
	maxResolved = 10_000
	// resolvers is for how many keys it does so at once, so that their turns share commits.
	resolvers = 32
)

// tally counts the deliveries that were retried or dropped, and those that were no longer stuck by then.
type tally struct {
	Done int `json:"done"`
	Gone int `json:"gone"`
}

// findStuck returns nil if the delivery is not stuck. It only reads the call.
func (c *call) findStuck(key, item string) (*records.StuckDelivery, error) {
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
	return new(records.StuckDeliveryOf(storage.Entry{Key: keys[i], Record: found[i]})), nil
}

// resolve reports false if the delivery is no longer stuck. It only reads the call.
func (c *call) resolve(d records.StuckDelivery) (bool, error) {
	failure := repair.Resolve(c.ctx, c.kind, d.Key, d.Record.GetMethod(), d.Item, c.route.verb == "drop")
	if !errors.Is(failure, eventbus.ErrGone) {
		return failure == nil, failure
	}
	// A host that ends gives the same error.
	err := c.store.CatchUp(c.ctx)
	if err != nil {
		return false, err
	}
	still, err := c.findStuck(d.Key, d.Item)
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
	c.note("method", d.Record.GetMethod())
	isDone, err := c.resolve(*d)
	if !isDone {
		return cmp.Or(err, notStuck)
	}
	return c.reply(tally{Done: 1})
}

func (c *call) resolveMatching() error {
	c.note("query", fmt.Sprintf("%.2000s", c.r.URL.RawQuery))
	if !slices.ContainsFunc(strings.Fields(filters), c.query.Has) && c.query.Get("all") != "true" {
		return refuse(http.StatusBadRequest, "the request needs one of the filters %q, or all=true", strings.Fields(filters))
	}
	p, err := c.askedPage(maxResolved, maxResolved)
	if err != nil {
		return err
	}
	// All are found first, so that one which fails again is not met again.
	byKey := map[string][]records.StuckDelivery{}
	err = fillStored(p, c.matchingStuck(p.after), func(entry storage.Entry) (any, error) {
		d := records.StuckDeliveryOf(entry)
		d.Record = &storev1.Stuck{Method: d.Record.GetMethod()} // so that thousands of bodies are not kept
		byKey[d.Key] = append(byKey[d.Key], d)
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
func (c *call) resolveAll(byKey map[string][]records.StuckDelivery) (count tally, failure error) {
	work := make(chan []records.StuckDelivery, len(byKey))
	for _, deliveries := range byKey {
		work <- deliveries
	}
	close(work)
	var mu sync.Mutex // guards count and failure
	resolveKey := func(deliveries []records.StuckDelivery) (err error) {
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
				err := resolveKey(deliveries)
				if err != nil && statusOf(err) >= http.StatusServiceUnavailable {
					return
				}
			}
		})
	}
	workers.Wait()
	return count, failure
}
