package deploy

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"

	"github.com/vertigo/vertigo/internal/core"
)

// namesakes is the ordinals of the live deployments that have one name and one parent. The manager's mutex guards it.
type namesakes struct {
	name  string
	taken []uint64 // a bit for each ordinal; the last word is never zero
	full  int      // so many words at the start have no free bit
}

// take returns the lowest free ordinal.
func (n *namesakes) take() int {
	for n.full < len(n.taken) && ^n.taken[n.full] == 0 {
		n.full++
	}
	if n.full == len(n.taken) {
		n.taken = append(n.taken, 0)
	}
	bit := bits.TrailingZeros64(^n.taken[n.full])
	n.taken[n.full] |= 1 << bit
	return n.full*64 + bit
}

func (n *namesakes) free(ordinal int) {
	word := ordinal / 64
	n.taken[word] &^= 1 << (ordinal % 64)
	for len(n.taken) > 0 && n.taken[len(n.taken)-1] == 0 {
		n.taken = n.taken[:len(n.taken)-1]
	}
	n.full = min(n.full, word, len(n.taken))
}

// enrol gives d an ordinal among its siblings of that name. The caller holds the manager's mutex.
func (c *children) enrol(d *Deployment, name string) {
	d.namesakes = c.byName[name]
	if d.namesakes == nil {
		if c.byName == nil {
			c.byName = map[string]*namesakes{}
		}
		d.namesakes = &namesakes{name: name}
		c.byName[name] = d.namesakes
	}
	d.ordinal = d.namesakes.take()
}

// strike undoes enrol. The caller holds the manager's mutex.
func (c *children) strike(d *Deployment) {
	d.namesakes.free(d.ordinal)
	if len(d.namesakes.taken) == 0 {
		c.shrinker.Delete(&c.byName, d.namesakes.name)
	}
}

// lastingID returns a group's Lasting. The parent's index is part of it, since a deployment's instances start in no order.
// Stored sends are filed under the result, so the way in which it is made must not change.
func lastingID(parent *core.Context, name string, ordinal int) string {
	var buffer [128]byte
	path := binary.BigEndian.AppendUint64(buffer[:0], uint64(ordinal))
	path = binary.BigEndian.AppendUint64(path, uint64(len(name)))
	path = append(path, name...)
	if parent != nil {
		path = binary.BigEndian.AppendUint64(path, uint64(parent.Index()))
		path = append(path, parent.Group().Lasting...)
	}
	sum := sha256.Sum256(path)
	return string(sum[:16])
}
