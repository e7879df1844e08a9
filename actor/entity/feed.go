package entity

import (
	std "context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/entity/feed"
)

// Change is what a commit has made of an entity's state.
type Change[S any] struct {
	// Key identifies the entity among those of its kind.
	Key string
	// Version rises with each change of the key, through a deletion too, and fits an int64. A repeat has the same.
	Version uint64
	// State is nil after a deletion.
	State *S
}

// Feed returns the option by which a host gives fn every change of a durable kind's states: at least once, in batches,
// and in order for each key. The changes are stored by their turns' commits under the name, which is text of 1 to 100
// bytes, and wait in the store for as long as it takes. A new feed first gets each entity that exists. A host may have
// 32 feeds. The first raises the store's format, so release 3dac072 no longer opens that.
//
// fn has a goroutine of its own, and may block, so it must guard the verticle's fields. It may keep the changes. If it
// fails or panics it is called again with them, after pauses that grow to a minute, and nothing overtakes them. Its
// context ends as the instance begins to stop. A node has one call at a time, but as keys move, one node's last call
// may overlap another's first: so ignore a change whose Version is not higher than the last.
//
// From then on every host of the kind stores the feed's changes, even one that lacks it, until [Kind.DropFeed].
func Feed[S any](name string, fn func(std.Context, []Change[S]) error) Option {
	return func(s *settings) error {
		if err := checkName("a feed", name); err != nil {
			return err
		}
		_, sameState := s.state.(*stateOf[S])
		switch {
		case !sameState:
			return fmt.Errorf("the feed %q is for %v, which is not this kind's state", name, reflect.TypeFor[S]())
		case s.id.volatile:
			return errVolatile
		case fn == nil:
			return fmt.Errorf("the function of the feed %q is nil", name)
		case s.hasFeed(name):
			return fmt.Errorf("the feed %q is given twice", name)
		case len(s.feeds) == maxProjections:
			return fmt.Errorf("a host may have %d feeds", maxProjections)
		}
		deliver := func(ctx std.Context, h *host, stored []feed.Change) error { return callFeed(ctx, h, stored, fn) }
		s.feeds = append(s.feeds, hostedFeed{name, deliver})
		return nil
	}
}

// hostedFeed is a Feed where code is not generic.
type hostedFeed struct {
	name    string
	deliver func(std.Context, *host, []feed.Change) error
}

func (s *settings) hasFeed(name string) bool {
	return slices.ContainsFunc(s.feeds, func(f hostedFeed) bool { return f.name == name })
}

func callFeed[S any](ctx std.Context, h *host, stored []feed.Change, fn func(std.Context, []Change[S]) error) error {
	changes := make([]Change[S], len(stored))
	unreadable := &feed.Unreadable{Errors: map[int]error{}}
	for i, change := range stored {
		changes[i] = Change[S]{Key: change.Key, Version: change.Version}
		if change.State == nil {
			continue
		}
		state, err := h.loadState(change.State)
		switch {
		case err == nil:
			changes[i].State = state.(*S)
		case isUnreadable(err):
			unreadable.Errors[i] = err
		default:
			return err
		}
	}
	if len(unreadable.Errors) > 0 {
		return unreadable
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := fn(ctx, changes); err != nil {
		return errors.New(fmt.Sprint(err)) // so that no method of the user's error is called later, unguarded
	}
	return nil
}

// isUnreadable reports whether loadState has failed for the state's own sake, and would again on that host.
func isUnreadable(err error) bool { return isPanic(err) || errors.Is(err, ErrSchema) }

// consumeFeeds starts a goroutine for each of the host's, which a stop cancels and waits for. It is a task, so that no
// function is called while the rest of Start runs.
func (h *host) consumeFeeds() {
	for _, f := range h.feeds {
		ctx, running, ok := h.ctx.BeginBackground()
		if !ok {
			return
		}
		queue := h.kind.feeds.queueOf(f.name)
		consumer := feed.Consumer{
			Deliver: func(ctx std.Context, changes []feed.Change) error {
				return h.apart(func() error { return f.deliver(ctx, h, changes) })
			},
			AfterFailure:      delivery.AfterFailure,
			AfterStoreFailure: delivery.AfterStoreFailure,
			Warn:              func(message string, err error) { h.kind.warn(message, "feed", f.name, "error", err) },
		}
		h.kind.registry.start(func() {
			defer running.Done()
			queue.Consume(ctx, consumer)
		})
	}
}
