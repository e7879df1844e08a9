package disk

import (
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// OpenUnreserved opens a store as Windows does, so that it is mapped again as it grows.
func OpenUnreserved(dir string) (store.Store, error) {
	b, err := open(dir, 0)
	return storage.AsStore(b), err
}
