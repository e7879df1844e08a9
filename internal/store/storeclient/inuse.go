package storeclient

import "github.com/vertigo/vertigo/internal/core"

// InUse reports whether the runtime was given a store, or has opened its cluster's. Otherwise Of might create one.
func InUse(rt *core.Runtime) bool {
	s := sources.Of(rt)
	return s.backend != nil || s.client.Load() != nil
}
