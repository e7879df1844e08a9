// Package entity has actors that are addressed by key: an auction, a wallet, a device, a game.
//
// An entity exists when it is first addressed, takes one turn at a time, and leaves memory when it is idle.
// What a turn does to its state, its reminders and the messages that it sends is committed to the runtime's store
// together, before the reply leaves. So all three survive a crash, or none does.
//
// A [Kind] names a sort of entity and fixes the type of its state; a [Method] names one thing that it can be asked.
// A verticle serves them with [Kind.Host]. Every call fails with an [*eventbus.Error], as one on the bus does.
package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// The causes of errors that are particular to entities. Test for them with errors.Is.
var (
	// ErrCycle means that a request would wait for a key that its own chain of requests holds.
	ErrCycle = errors.New("the request would wait for a turn that waits for it")
	// ErrSchema means that a stored record is newer than this program, cannot be decoded, or has a field that its
	// type would lose. The record is left as it is.
	ErrSchema = records.ErrSchema
	// ErrNoStore means that a durable kind was used in a runtime that has no store.
	ErrNoStore = storeclient.ErrNoStore
	// ErrNotCommitted means that the store failed, and that nothing of the turn or send was stored.
	// If the outcome of a commit is unknown, the error does not match it, and to try again is safe only with an [ID].
	ErrNotCommitted = errors.New("the change was not committed")
	// ErrIDReused means that an [ID] was given before, with another body.
	ErrIDReused = errors.New("the ID has been used with another body")
	// ErrPurged means that a call repeats an [ID] whose entity [Kind.Purge] has since erased. The call has no effect.
	ErrPurged = errors.New("the ID has been used, and its entity has been purged since")
	// ErrInvalid means that a key or an [ID] is empty or too long, or that [After] was not given a cursor. These often
	// come from a client, whose mistake it is.
	ErrInvalid = packet.ErrInvalid
)

func init() {
	packet.KeepIdentity(ErrCycle, ErrSchema, ErrNoStore, ErrNotCommitted, ErrIDReused, ErrPurged, ErrInvalid, packet.ErrNotView)
}

const maxValue = 512 << 10 // a state, a body or a reply

// Kind is a sort of entity, whose state is an S. It is a plain value, usable with any runtime.
type Kind[S any] struct {
	id kindID
}

// kindID is a kind where code is not generic.
type kindID struct {
	name     string
	volatile bool
}

// NewKind returns the durable kind with that name: text of 1 to 100 bytes, under which its entities are stored.
// The state is kept as JSON, or as protobuf if S or *S is a generated message.
func NewKind[S any](name string) Kind[S] { return Kind[S]{kindID{name: name}} }

// NewVolatileKind returns a kind for what may be forgotten, such as lobbies, rate limits and caches. It needs no
// store and takes any types, which pass by reference. A failed turn is not undone, nor a send or reminder tried
// again. An entity's state, reminders and IDs are forgotten when it has been idle for too long, or moves to another
// instance or node. Bodies and replies that go between nodes are encoded as a durable kind's are.
func NewVolatileKind[S any](name string) Kind[S] { return Kind[S]{kindID{name: name, volatile: true}} }

// Name returns the kind's name.
func (k Kind[S]) Name() string { return k.id.name }

// Keys yields, in no order, the key of each entity that has a reminder, or whose state has been changed and not deleted
// since. It needs no host, and activates nothing. Keys that are stored or deleted meanwhile may be left out.
// An error is the last that it yields.
func (k Kind[S]) Keys(ctx std.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		client, err := k.id.storeToList(ctx)
		if client != nil {
			for page, failure := range client.Pages(ctx, storage.Entities, k.id.name) {
				err = failure
				if err != nil || slices.ContainsFunc(page, func(key storage.Key) bool { return !yield(key.ID, nil) }) {
					break
				}
			}
		}
		if err != nil {
			yield("", k.id.describe(err))
		}
	}
}

// storeToList returns the store that has the kind's records, or nil if the kind is volatile or there is an error.
func (id kindID) storeToList(ctx std.Context) (*storeclient.Client, error) {
	from, err := core.From(ctx)
	if err = cmp.Or(err, checkName("a kind", id.name)); err != nil || id.volatile {
		return nil, err
	}
	return storeclient.Of(ctx, from.Runtime())
}

// describe names the kind in an error that is not that of a call.
func (id kindID) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("entity: kind %.*q: %w", naming.MaxName, id.name, err)
}

func checkName(of, name string) error { return naming.CheckName(of, name, naming.MaxName) }
