// Package resident is the contract between entities and workflows. A resident is work that goes on between an entity's
// turns, on its host, for as long as that has the key.
//
// An entity that has a resident also has a stored reminder that is due, which is kept off the schedule meanwhile. So
// however the stay ends, by a crash, a move or a failed commit, that reminder's turn follows and can admit a new one.
// After a crash the reminder's mark lasts until the resident's first commit, so one that ends the process is found out.
package resident

import (
	"context"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The methods that a kind with residents serves.
const (
	// WorkMethod has the turns that a resident asks for. They have no body.
	WorkMethod = "work"
	// AnswerMethod is sent a storev1.Mail for each send that had a ReplyTo.
	AnswerMethod = "answer"
)

// Resident is told of the end of its stay, on any goroutine and with no lock held.
type Resident interface {
	// Leave asks it to finish what it must, and then to call End. The key's next host or owner waits for that.
	Leave()
	// Evicted says that the stay has ended without it, and that it gets no more turns.
	Evicted()
}

// Stay is a resident's place in its entity. Its methods may be called from any goroutine that holds no lock.
type Stay interface {
	// AskForTurn queues a turn of WorkMethod, ahead of other calls. If that does not commit, the resident is evicted.
	AskForTurn()
	// End leaves the entity to its reminder.
	End()
	// Lasts reports whether the stay has begun, and has not ended.
	Lasts() bool
	// IsSuspect reports whether the death of the process would count against the entity, until its next turn of WorkMethod.
	IsSuspect() bool
	// IsCrowded reports whether the host has more residents than it would like.
	IsCrowded() bool
}

// Turn is what the handler of a durable kind may do beyond entity.Turn. None of it outlasts a turn that fails.
type Turn interface {
	Location() records.Location
	// IsStored reports whether the call is a send or a reminder.
	IsStored() bool
	// SentAt returns when a send was stored, in nanoseconds since 1970, and for any other call the time now.
	SentAt() int64
	// MayHaveMail reports false if this node knows of no send in the entity's inbox. It reads nothing.
	MayHaveMail() bool
	// Write adds to the turn's commit.
	Write(...storage.Write)
	// Then has fn called once the turn has committed, before its reply leaves. It must not block.
	Then(fn func())
	// LinkNextSend gives the next send a lasting ID, and unless to is nil has its turn answered.
	LinkNextSend(id string, to *storev1.ReplyTo)

	// Resident returns the entity's, or nil.
	Resident() Resident
	// Admit begins a stay as the turn ends, unless the host has no room or is losing the key. The entity must have a
	// reminder that is due. In a reminder's turn, that one stays as it was.
	Admit(Resident) Stay
	// Dismiss ends the stay as the turn ends.
	Dismiss()
	// Hold keeps the entity's reminder off the schedule until its shard next searches the store, as it does for a new
	// host or owner. In a reminder's turn, that one stays as it was.
	Hold()
	// IsFatal reports whether the turn is that of a reminder whose residents keep ending the process.
	IsFatal() bool

	// Watch keeps a request's reply back until a later turn calls Notify, or else until the key may be about to move.
	// The turn writes nothing. Its own reply may be of what has not been committed, and must only make the caller ask again.
	Watch()
	// Notify gives those requests another reply, in protobuf.
	Notify(reply []byte)
}

// Package entity sets these, since to export the functions would give them to users too.
var (
	// TurnOf returns the turn that ctx derives from, or nil.
	TurnOf func(ctx context.Context) Turn
	// Describe returns the address of an entity.Method, and whether its kind is volatile. It fails for a bad one.
	Describe func(method any) (address string, volatile bool, err error)
	// Allow returns the entity.Option by which a host takes about so many residents.
	Allow func(most int) any
)

// Caller returns the context that ctx derives from, and whether ctx is that of a turn.
func Caller(ctx context.Context) (_ *core.Context, inTurn bool, _ error) {
	from, err := core.From(ctx)
	if err != nil {
		return nil, false, err
	}
	return from, TurnOf(ctx) != nil, nil
}
