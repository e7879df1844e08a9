package entity

import (
	"slices"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/views"
)

func init() {
	views.MayWrite = func(rt *core.Runtime, method any) bool {
		return method.(interface{ mayWrite(*core.Runtime) bool }).mayWrite(rt)
	}
}

func (m Method[S, Q, R]) mayWrite(rt *core.Runtime) bool {
	if m.to == nil {
		return false
	}
	k := registries.Of(rt).find(m.to.kind)
	return k != nil && slices.ContainsFunc(k.allHosts(), func(h *host) bool {
		found := h.handlers[m.to.method]
		return found != nil && !found.view
	})
}
