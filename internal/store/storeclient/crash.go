package storeclient

import (
	"context"

	"github.com/vertigo/vertigo/internal/store/records"
)

// The lease's record in an exclusive store says whether its writer is running. Each commit sets that, and a close
// clears it, so the next writer can tell that the last one died. In a shared store a lease that is revoked says so.

// Crashed returns when the writer of an exclusive store was last found to have died, by the clock, or else zero.
// A reboot in the test kit is not a death, since no handler causes it.
func (c *Client) Crashed() uint64 {
	if sole, isSole := c.lease.(*soleLease); isSole {
		return sole.crashed
	}
	return 0
}

// NoteRunning sees that a death from now on will be known as one. It commits only if the client never has.
func (c *Client) NoteRunning(ctx context.Context) error {
	sole, isSole := c.lease.(*soleLease)
	if !isSole || sole.running.Load() || c.link.rt.TestScheduler != nil {
		return nil
	}
	return c.CommitBookkeeping(ctx, records.CatchUp()...)
}

// noteClosed makes the client's last commit. If that fails, the next writer is only more careful than it need be.
func (c *Client) noteClosed(limit context.Context) {
	sole, isSole := c.lease.(*soleLease)
	if !isSole || !sole.running.Load() || c.link.rt.TestScheduler != nil {
		return
	}
	sole.closing.Store(true)
	_ = c.CommitBookkeeping(limit, records.CatchUp()...)
}
