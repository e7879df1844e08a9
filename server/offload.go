package server

import (
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// offload runs a call that may block. If the caller's wait is cut short, interrupt must make the call return.
// It reports what cut the wait short.
func offload(rt *core.Runtime, call, interrupt func()) (cause error) {
	limit, mayBlock := core.WaitLimit()
	if mayBlock {
		call()
		return nil
	}
	var done executor.Signal
	rt.Go(ioRole, func() {
		defer done.Fire()
		call()
	})
	if done.Fired() {
		executor.ConsumeBudget()
	}
	if cause = done.Wait(limit); cause != nil {
		interrupt()
		done.WaitRegardless()
	}
	return cause
}
