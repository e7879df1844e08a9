// Package repair is what an operator may do to an entity beyond the API of package entity, with no Go types. Each call
// goes to the key's owner, and fails as a request does.
package repair

import (
	"context"
	"errors"
)

var (
	// ErrStale means that the entity no longer has the version that was given.
	ErrStale = errors.New("the entity has changed since it was read")
	// ErrNotNow is matched by the refusal of a workflow's run that is in no state for a call, such as a Retry after its end.
	ErrNotNow = errors.New("the run is in no state for that")
	// ErrFeedHosted is the refusal to drop a feed.
	ErrFeedHosted = errors.New("a feed cannot be dropped while a host has it")
	// ErrMisfit means that a state does not fit the host's type.
	ErrMisfit = errors.New("the state does not fit the host's type")
)

// Package entity sets these, since to export the functions would give them to users too.
var (
	// Replace sets a state in a turn, even one that cannot be read. version is that of the entity's record, or zero for none.
	Replace func(ctx context.Context, kind, key string, stateJSON []byte, version uint64) error
	// StateJSON returns a state as its host's type has it, or nil if there is none.
	StateJSON func(ctx context.Context, kind, key string) ([]byte, error)
	// Resolve retries or drops the stuck delivery that has that item.
	Resolve func(ctx context.Context, kind, key, method, item string, drop bool) error
	// Owner returns the id of the node that has a key, or "" if none has or there is no cluster.
	Owner func(ctx context.Context, kind, key string) (node string, _ error)
)
