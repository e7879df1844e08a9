package check

import (
	"fmt"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// maxHeapLeft is several times what a node's libraries keep for the life of the process.
const maxHeapLeft = 16 << 20

// Footprint fails if a node's close has left goroutines, or much memory.
func Footprint(f control.Footprint) error {
	switch {
	case f.Left != "":
		return fmt.Errorf("goroutines of %s have outlasted its close: %s", f.Node, f.Left)
	case f.Closed.Heap > maxHeapLeft:
		return fmt.Errorf("%d bytes of heap on %s have outlasted its close", f.Closed.Heap, f.Node)
	}
	return nil
}
