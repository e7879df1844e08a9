package disk

import "github.com/vertigo/vertigo/internal/store/storage"

// trialRoom is what CheckRoom writes. It is small, since a node that is probed often writes it each second.
const trialRoom = 64 << 10

var _ storage.RoomChecker = (*backend)(nil)

// CheckRoom never meets another probe, which would use the same file: those are of a store that is read-only or reopening.
func (b *backend) CheckRoom() error {
	e, err := b.acquire()
	if err != nil {
		return err
	}
	defer b.mu.RUnlock()
	if e.readOnly != nil {
		return e.readOnly
	}
	return e.db.fs.Probe(trialRoom)
}
