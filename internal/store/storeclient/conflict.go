package storeclient

import (
	"errors"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const conflictTries = 30

// WhileInConflict calls try, which reads and then commits by compare-and-set, again for as long as that fails with
// storage.ErrConflict. It pauses in between, and gives up after some seconds.
func (c *Client) WhileInConflict(try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		if !errors.Is(err, storage.ErrConflict) || tries == conflictTries || c.link.pause(tries) != nil {
			return err
		}
	}
}
