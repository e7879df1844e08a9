package storeclient

import (
	"context"
	"crypto/rand"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// Lease is the client's right to commit. On an exclusive store it lasts as long as the runtime. On any other, a
// node that takes this one for dead may revoke it, and the client then takes a new one.
type Lease struct {
	// ID is random.
	ID string
	// Context ends once the lease is known to be over.
	Context context.Context

	end context.CancelFunc
}

func newLease(l *link) *Lease {
	lease := &Lease{ID: rand.Text()}
	lease.Context, lease.end = context.WithCancel(l.ctx)
	return lease
}

// lease keeps a client's Lease, and commits under it. It is a soleLease or a sharedLease.
type lease interface {
	current() *Lease
	contact() context.Context
	// revocable says whether a commit that writes nothing has anything to prove.
	revocable() bool

	// Only the committer calls the rest.

	// ownWrites is how many writes the lease puts in the next commit.
	ownWrites() int
	// commit applies writes, of which the first is left for the lease's record. Unless the error is ErrUnknown, it is
	// certain whether they have been applied.
	commit(writes []storage.Write) error
}

// tell calls the hooks that wait for a lease to change.
func tell(hooks *container.Hooks[func()]) {
	for _, hook := range hooks.List() {
		(*hook)()
	}
}
