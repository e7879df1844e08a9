package ha

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// An old member, one of release 65973bf, knows nothing of renewal by member key, and takes any lease whose record has
// not changed for the lease's length. Nothing can keep it from the store, so it is this node that stays out: Join
// fails beside a live one, and a node that has joined already gives up its leases and takes none.
//
// That is always in time. An old member writes its key before each look at the records, so it takes no lease within
// a lease of a write of ours after which its key was absent or silent.

// Join watches an old member's key so often and for so long. A live one writes it each second by default.
const (
	oldMemberPoll  = 100 * time.Millisecond
	oldMemberWatch = 3 * time.Second
)

var errOldMember = errors.New("it runs Vertigo 65973bf, which cannot share a failover group with this release: " +
	"stop it, or upgrade it to 3dac072 first")

func oldMemberError(id string) error {
	return fmt.Errorf("node %s is too old: %w", id, errOldMember)
}

// isOldMember reports whether an old member wrote this member key.
func (e entry) isOldMember() bool {
	if e.deleted {
		return false
	}
	var value wirev1.FailoverMember
	err := proto.Unmarshal(e.value, &value)
	return err != nil || !value.GetHonoursMemberRenewal()
}

// oldMemberSilence is how long an old member's key must stay unchanged for it to be ignored. By then the look that
// followed its last write has timed out, so should it thaw, it has seen no record that this node goes on to write.
func (g *Group) oldMemberSilence() time.Duration { return g.leaseTime + time.Second }

// refuseOldMembers fails if an old member is seen to write its key. Otherwise it reports whether any has left a key.
func (g *Group) refuseOldMembers(ctx context.Context) (silent bool, _ error) {
	first, err := g.oldMembers(ctx)
	if err != nil || len(first) == 0 {
		return false, err
	}
	for began := time.Now(); time.Since(began) < oldMemberWatch; {
		if err := core.Sleep(ctx, oldMemberPoll); err != nil {
			return false, err
		}
		latest, err := g.oldMembers(ctx)
		if err != nil {
			return false, err
		}
		for id, revision := range latest {
			if revision != first[id] {
				return false, oldMemberError(id)
			}
		}
	}
	return true, nil
}

// oldMembers returns the revisions of the old members' keys, by id.
func (g *Group) oldMembers(ctx context.Context) (map[string]uint64, error) {
	revisions := map[string]uint64{}
	err := g.persist(ctx, func(ctx context.Context) (bool, error) {
		keys, _, err := g.store.keys(ctx, memberKeys)
		if err != nil {
			return false, err
		}
		entries, err := g.getAll(ctx, keys)
		if err != nil {
			return false, err
		}
		for _, e := range entries {
			if e.isOldMember() {
				revisions[g.memberID(e)] = e.revision
			}
		}
		return true, nil
	})
	return revisions, err
}

func (g *Group) memberID(e entry) string { return strings.TrimPrefix(e.key, g.store.memberKey("")) }
