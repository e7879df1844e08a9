package storeclient

import (
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/storage"
)

// IsShared reports whether other processes may use the runtime's store too. It does not open the store.
func IsShared(rt *core.Runtime) bool {
	backend, _ := rt.Extensions[backendKey{}].(storage.Backend)
	return rt.Cluster != nil || backend != nil && !backend.Traits().Exclusive
}
